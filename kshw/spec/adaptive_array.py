"""The adaptive array's configuration and constants, shared by the golden model and the HDL.

The array is a nearest-prototype classifier with online competitive learning. Each row is a
prototype (the source text's attractor), and each cell stores one of its coordinates (its target).
Row 0 holds the offset cells, whose targets are subtracted from the inputs. The source text gives no
algorithm: the update rule is a reconstruction.
"""

from dataclasses import dataclass

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange

Row = tuple[int, ...]

TARGET_BITS, AUXILIARY_BITS = 8, 4
"""A cell's state is its target above its auxiliary bits: a signed error count or, in an offset
cell, the target's fraction."""
STATE_BITS = TARGET_BITS + AUXILIARY_BITS
LEVEL_RANGE = ValueRange(-(1 << TARGET_BITS - 1), (1 << TARGET_BITS - 1) - 1)
"""The range of a target, and of an input after offset subtraction."""

NOMINAL_INPUT_STD = 10
"""The within-class standard deviation of the inputs, in LSB, that these constants assume."""
MAX_CELL_DISTANCE = 32
"""Clips each cell's absolute error, so that one faulty cell cannot disqualify its row."""
TOLERANCE, NEIGHBOUR_TOLERANCE = 12, 40
"""A larger absolute error is counted by a cell of the winning row, or of an adjacent row."""
MAX_ERROR_COUNT = 7
LEARNING_RATE_SHIFT = 2
"""Once its error count saturates, a cell moves its target by a quarter of the error."""
OFFSET_UPDATE_BITS = TARGET_BITS + 1 - LEARNING_RATE_SHIFT
"""The same quarter, with its LSB set, is added to an offset cell's state. Offsets must adapt faster
than rows: the first rows to compensate for a wrong offset would capture other rows' inputs."""
COLUMN_BITS = TARGET_BITS + OFFSET_UPDATE_BITS
NOVELTY_MARGIN_PER_COLUMN = 5
ADAPTATION_STEPS = 31

MAX_COLUMNS, MAX_CELLS = 256, 16_384
MAX_THRESHOLD = 1 << 15


@dataclass(frozen=True)
class AdaptiveArrayConfig:
    """A row of offset cells, initially 0, above `rows` of cells with these initial targets.

    Rows come in groups of `rows_per_group`: the background group, if any, then one per class. A
    row's distance is its clipped L1 distance from the input, and a group's is the minimum over its
    rows. A class's margin is the background distance, clipped to `rejection_distance` (`reach` in
    model files), minus the class's distance, minus `threshold`.
    """

    rows: tuple[Row, ...]
    rows_per_group: int
    has_background: bool
    rejection_distance: int
    threshold: int = 0
    adapts: bool = True

    def __post_init__(self) -> None:
        if not 1 <= self.column_count <= MAX_COLUMNS or self.cell_count > MAX_CELLS:
            raise InputError(
                f"an array has 1 to {MAX_COLUMNS} columns and at most {MAX_CELLS} cells, "
                f"got {self.column_count} columns and {self.cell_count} cells"
            )
        if not 1 <= self.rejection_distance <= self.max_distance:
            raise InputError(
                f"reach must be from 1 to {self.max_distance}, got {self.rejection_distance}"
            )

    @property
    def column_count(self) -> int:
        return len(self.rows[0])

    @property
    def cell_count(self) -> int:
        return (1 + len(self.rows)) * self.column_count

    @property
    def group_count(self) -> int:
        return len(self.rows) // self.rows_per_group

    @property
    def class_count(self) -> int:
        return self.group_count - self.has_background

    @property
    def recent_class_count(self) -> int:
        """The number of most recently detected classes that do not count as novel."""
        return 2 if self.class_count > 2 else 1

    @property
    def novelty_margin(self) -> int:
        """The distance by which a class must beat the recent ones to start adaptation."""
        return self.column_count * NOVELTY_MARGIN_PER_COLUMN

    @property
    def max_distance(self) -> int:
        return self.column_count * MAX_CELL_DISTANCE

    @property
    def margin_range(self) -> ValueRange:
        return ValueRange(
            -self.max_distance - self.threshold, self.rejection_distance - self.threshold
        )

    @property
    def model_bytes(self) -> int:
        return self.cell_count * TARGET_BITS // 8

    @property
    def state_bytes(self) -> int:
        """The size of the cell states and the per-column registers."""
        return -(-(self.cell_count * STATE_BITS + self.column_count * COLUMN_BITS) // 8)
