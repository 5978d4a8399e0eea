"""FPGA resource estimates."""

from dataclasses import astuple, dataclass

CELLS_PER_BLOCK_RAM = 40
"""The weight of one block RAM, in logic cells, when designs are compared by size."""


@dataclass(frozen=True)
class ResourceEstimate:
    """Logic cells, DSPs, block RAMs and busy cycles per frame."""

    cells: int = 0
    dsp: int = 0
    block_ram: int = 0
    cycles: int = 0

    def __add__(self, other: ResourceEstimate) -> ResourceEstimate:
        return ResourceEstimate(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def cell_equivalent(self) -> int:
        """Logic cells and block RAMs as one figure, by which designs are compared."""
        return self.cells + CELLS_PER_BLOCK_RAM * self.block_ram

    def fits_within(self, capacity: ResourceEstimate) -> bool:
        return (
            self.cells <= capacity.cells
            and self.dsp <= capacity.dsp
            and self.block_ram <= capacity.block_ram
        )
