"""The FPGA families, and the capabilities that the compiler and the hardware depend on."""

from dataclasses import dataclass

from kshw.errors import InputError

ICE40_RAM_SHAPES = ((256, 16), (512, 8), (1024, 4), (2048, 2))
"""The (depth, width) configurations of a 4 Kbit block RAM."""
LARGE_RAM_SHAPES = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16_384, 1))
SPRAM_WORDS, SPRAM_BITS, SPRAM_COUNT = 16_384, 16, 4
"""The depth and width of an iCE40 UltraPlus SPRAM, and their number."""


@dataclass(frozen=True)
class Family:
    """A synthesis target. Hardware infers whatever it has no primitive for."""

    name: str
    block_ram_shapes: tuple[tuple[int, int], ...] = ICE40_RAM_SHAPES
    has_dsp: bool = True
    """Without a DSP, the FFT's multiplier and the logarithm are bit-serial."""
    has_ice40_cells: bool = False
    """SB_LUT4 and SB_CARRY, which pack a comparator and its multiplexer into the same cells."""
    has_mac16: bool = False
    has_spram: bool = False

    def count_block_rams(self, depth: int, width: int) -> int:
        """Return the number of block RAMs for a memory of `depth` words of `width` bits."""
        return min(-(-depth // words) * -(-width // bits) for words, bits in self.block_ram_shapes)


PORTABLE = Family("portable")
"""No vendor primitives. Estimates and measurements are for the iCE40UP5K."""
ICE40 = Family("ice40", has_ice40_cells=True, has_mac16=True, has_spram=True)
ICE40_HX = Family("ice40hx", has_dsp=False, has_ice40_cells=True)
ECP5 = Family("ecp5", LARGE_RAM_SHAPES)
GOWIN = Family("gowin", LARGE_RAM_SHAPES)

FAMILIES = {family.name: family for family in (PORTABLE, ICE40, ICE40_HX, ECP5, GOWIN)}

FamilyLike = Family | str | None
"""The `family` keyword of public constructors: a family, its name, or None for portable."""


def get_family(family: FamilyLike) -> Family:
    if isinstance(family, Family):
        return family
    if family is not None and family not in FAMILIES:
        raise InputError(f"family must be one of {', '.join(FAMILIES)}, got {family!r}")
    return FAMILIES[family or PORTABLE.name]
