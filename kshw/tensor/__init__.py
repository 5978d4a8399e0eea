"""The streaming tensor IR: named layers with integer weights, one tensor per frame."""

from kshw.tensor.operation import Operation
from kshw.tensor.ops.add import Add
from kshw.tensor.ops.band_max_pool import BandMaxPool
from kshw.tensor.ops.concatenate import Concatenate
from kshw.tensor.ops.conv1d import Conv1d
from kshw.tensor.ops.conv2d import Conv2d
from kshw.tensor.ops.crop import Crop
from kshw.tensor.ops.dense import Dense
from kshw.tensor.ops.filter_bank import FilterBank
from kshw.tensor.ops.log_filter_bank import LogFilterBank
from kshw.tensor.ops.log_moving_average import LogMovingAverage
from kshw.tensor.ops.lookup_table import LookupTable
from kshw.tensor.ops.moving_sum import MovingSum
from kshw.tensor.ops.peak_normalize import PeakNormalize
from kshw.tensor.ops.piecewise_constant import PiecewiseConstant
from kshw.tensor.ops.quantized_add import QuantizedAdd
from kshw.tensor.ops.quantized_conv import QuantizedConv
from kshw.tensor.ops.quantized_multiply import QuantizedMultiply
from kshw.tensor.ops.quantized_pool import QuantizedAveragePool, QuantizedMaxPool
from kshw.tensor.ops.requantize import Requantize
from kshw.tensor.ops.reshape import Reshape
from kshw.tensor.ops.slice import Slice
from kshw.tensor.ops.time_max_pool import TimeMaxPool
from kshw.tensor.ops.window import Window

__all__ = [
    "Add",
    "BandMaxPool",
    "Concatenate",
    "Conv1d",
    "Conv2d",
    "Crop",
    "Dense",
    "FilterBank",
    "LogFilterBank",
    "LogMovingAverage",
    "LookupTable",
    "MovingSum",
    "Operation",
    "PeakNormalize",
    "PiecewiseConstant",
    "QuantizedAdd",
    "QuantizedAveragePool",
    "QuantizedConv",
    "QuantizedMaxPool",
    "QuantizedMultiply",
    "Requantize",
    "Reshape",
    "Slice",
    "TimeMaxPool",
    "Window",
]
