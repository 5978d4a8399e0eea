"""Parameters of the event detector, shared by the golden model and the hardware.

A step's label is the first class with the largest margin, if that margin is positive. An event
starts when the label changes to a class, and further changes are ignored for the hold time.
"""

UNDECIDED = -1
"""The label of a step with no positive margin. Hardware ports carry the label plus 1."""

MAX_CLASSES = 120
LOADABLE_CLASSES = 15
"""The minimum class capacity of a loadable core."""
MAX_HOLD_STEPS = 255
OFFSET_BITS = 16
"""The width of the signed offset that an adjustable core adds to every margin."""


def get_class_capacity(class_count: int, loadable: bool) -> int:
    """Return the class capacity of a core that is built for `class_count` classes."""
    return max(class_count, LOADABLE_CLASSES) if loadable else class_count
