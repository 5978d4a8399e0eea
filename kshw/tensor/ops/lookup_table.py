"""An elementwise function of int8 values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from kshw.errors import InputError
from kshw.graph.value_range import ValueRange
from kshw.tensor.operation import IntArray, UnaryOperation, check_array
from kshw.tensor.quantized import INT8, QuantizedOperation

TABLE_LENGTH = 256


@dataclass(frozen=True, eq=False)
class LookupTable(QuantizedOperation, UnaryOperation):
    """`table[input + 128]`. `table` holds 256 int8 values."""

    kind: ClassVar = "lookup_table"

    table: IntArray

    def __post_init__(self) -> None:
        check_array(self, "table", [str(TABLE_LENGTH)], INT8)
        if len(self.table) != TABLE_LENGTH:
            raise InputError(f"table must have {TABLE_LENGTH} values, got {len(self.table)}")

    def infer_range(self, ranges: Sequence[ValueRange]) -> ValueRange:
        return INT8

    def evaluate_block(self, windows: Sequence[IntArray]) -> IntArray:
        return self.table[windows[0][:, 0] - INT8.low]
