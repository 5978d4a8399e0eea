"""iCE40 resource estimates for the logic around the front end and the back end."""

from kshw.spec.chip import ChipSpec
from kshw.spec.detector import get_class_capacity
from kshw.spec.protocol import BITS_PER_BYTE, count_word_bytes
from kshw.spec.resources import ResourceEstimate

MICROPHONE_CELLS = {"i2s": 55, "pdm": 175, "none": 0}
SERIAL_CELLS = {"full": 240, "results": 110, "none": 0}
LOADER_CELLS = 35
FLASH_LOADER_CELLS = 100
"""The flash reader, and the program loader's extension to the weight memory."""
DETECTOR_CELLS = 22
CELLS_PER_CLASS_BIT = 4

TRAILER_WORDS = 4
"""VERDICT, STATUS, CHECK, and the wait for the start of a word period."""


def estimate_peripheral_resources(
    spec: ChipSpec, class_count: int, margin_bits: int, loadable: bool
) -> ResourceEstimate:
    """Estimate the microphone, detector, UART and pins. `cycles` is the time to send one step."""
    cells = MICROPHONE_CELLS[spec.mic] + SERIAL_CELLS[spec.serial] + LOADER_CELLS * loadable
    class_bits = get_class_capacity(class_count, loadable).bit_length()
    cells += DETECTOR_CELLS + margin_bits + CELLS_PER_CLASS_BIT * class_bits
    cells += class_count * (spec.outputs != "none")
    if spec.serial == "none":
        return ResourceEstimate(cells, cycles=2 * class_count + 1)
    word_cycles = count_word_cycles(spec, margin_bits)
    return ResourceEstimate(cells, cycles=(class_count + TRAILER_WORDS) * word_cycles)


def count_word_cycles(spec: ChipSpec, margin_bits: int) -> int:
    """The cycles that the UART takes to send one word."""
    return count_word_bytes(margin_bits) * BITS_PER_BYTE * spec.clocks_per_bit
