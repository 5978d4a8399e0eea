"""The geometry of a kernel that slides over the height and width of a feature map."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.tensor.operation import Shape


class PatchGeometry(NamedTuple):
    """`padding` is `(top, bottom, left, right)`. The other fields are `(height, width)`."""

    size: Shape
    strides: Shape
    padding: Shape
    dilations: Shape = (1, 1)

    @property
    def extent(self) -> tuple[int, int]:
        """The height and width that the kernel spans, dilation included."""
        height, width = ((n - 1) * d + 1 for n, d in zip(self.size, self.dilations, strict=True))
        return height, width

    def infer_output_size(self, height: int, width: int) -> tuple[int, int]:
        top, bottom, left, right = self.padding
        kernel_height, kernel_width = self.extent
        spare_rows = height + top + bottom - kernel_height
        spare_columns = width + left + right - kernel_width
        if min(spare_rows, spare_columns) < 0:
            raise InputError(
                f"the kernel spans {kernel_height} x {kernel_width} elements, but the padded "
                f"input has {height + top + bottom} x {width + left + right}"
            )
        if max(top, bottom) > max(height, kernel_height) or max(left, right) > max(
            width, kernel_width
        ):
            raise InputError(f"padding {list(self.padding)} exceeds both the input and the kernel")
        return spare_rows // self.strides[0] + 1, spare_columns // self.strides[1] + 1

    def extract_patches[T: np.generic](self, maps: NDArray[T], fill_value: int) -> NDArray[T]:
        """Map `(steps, height, width, channels)` to `(steps, rows, columns, channels, *size)`."""
        if any(self.padding):
            top, bottom, left, right = self.padding
            pad_widths = ((0, 0), (top, bottom), (left, right), (0, 0))
            maps = np.pad(maps, pad_widths, constant_values=fill_value)
        if maps.shape[1:3] == self.extent:
            patches = maps.transpose(0, 3, 1, 2)[:, None, None]
        else:
            patches = sliding_window_view(maps, self.extent, axis=(1, 2))
        (row_stride, column_stride), (row_step, column_step) = self.strides, self.dilations
        return patches[:, ::row_stride, ::column_stride, :, ::row_step, ::column_step]
