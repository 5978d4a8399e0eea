"""Reads an ONNX model, quantised or in floating point, into a `Network` with a batch of 1."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx.external_data_helper import load_external_data_for_model

from kshw.errors import InputError
from kshw.importers.builder import NetworkBuilder, read_network_file
from kshw.importers.network import (
    MAX_NODES,
    FloatArray,
    Network,
    Output,
    Quantization,
    References,
    Window,
    check_shape,
    create_quantization,
    is_constant,
)
from kshw.importers.onnx_values import (
    ARITHMETIC,
    REARRANGEMENTS,
    Operator,
    apply_postprocessing,
    convert_tensor,
    get_class_labels,
    parse_operator,
)

type Array = NDArray[Any]

_FUSED_OPERATORS = {
    "QLinearAdd": "Add",
    "QLinearAveragePool": "AveragePool",
    "QLinearConcat": "Concat",
    "QLinearConv": "Conv",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
    "QLinearMatMul": "MatMul",
    "QLinearMul": "Mul",
    "QLinearSigmoid": "Sigmoid",
    "QLinearSoftmax": "Softmax",
    "QGemm": "Gemm",
}
"""Each is its floating-point operator between dequantised inputs and a quantised output."""


class _Constant(NamedTuple):
    """A dequantised constant. `scales` has its shape. Holding `values` keeps their `id` unique."""

    values: FloatArray
    scales: FloatArray


def read_onnx(path: Path, feature_count: int | None = None) -> Network:
    """`feature_count` is the size of a frame, or None if the whole input is one vector."""
    content = read_network_file(path)
    try:
        model = onnx.load_model_from_string(content)
        if not model.graph.output or not model.opset_import:
            raise ValueError("it has no graph output or no operator set")
        for initializer in model.graph.initializer:
            check_shape([length or 1 for length in initializer.dims])
        load_external_data_for_model(model, str(path.parent))
        with np.errstate(all="ignore"):
            return _Reader(model, feature_count).read_network()
    except InputError:
        raise
    except onnx.checker.ValidationError as error:
        raise InputError(f"cannot read its external data: {error!s:.200}") from None
    except (DecodeError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as e:
        raise InputError(f"the ONNX file is damaged or truncated: {e!s:.100}") from None


class _Reader(NetworkBuilder):
    def __init__(self, model: onnx.ModelProto, feature_count: int | None) -> None:
        super().__init__(feature_count)
        self.graph = model.graph
        self.constants: dict[int, _Constant] = {}

    def read_network(self) -> Network:
        if len(self.graph.node) > MAX_NODES:
            raise InputError(f"it has {len(self.graph.node)} operators; the limit is {MAX_NODES}")
        values: dict[str, Any] = {
            each.name: convert_tensor(each) for each in self.graph.initializer
        }
        inputs = [each for each in self.graph.input if each.name not in values]
        if len(inputs) != 1:
            raise InputError(f"it must have 1 input, got {len(inputs)}")
        with self.enter_operator("input"):
            values[inputs[0].name] = self._read_input(inputs[0])
        for index, node in enumerate(self.graph.node):
            name = f"operator {index}, {node.op_type:.60}"
            if not _is_supported(node, values):
                raise InputError(f"{name}, is not supported")
            with self.enter_operator(name):
                operator = parse_operator(node, values)
                self.network.classes = get_class_labels(operator) or self.network.classes
                result = self._read_operator(operator)
                results = result if isinstance(result, list) else [result]
                self.count_elements(operator.inputs + results)
                values |= dict(zip(node.output, results, strict=False))
        self.network.output = _select_output([values[each.name] for each in self.graph.output])
        return self.network

    def _read_input(self, value: onnx.ValueInfoProto) -> References:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        if not shape or min(shape[1:], default=shape[0]) < 1:
            raise InputError(f"only its batch axis may be dynamic, got the shape {shape}")
        if len(shape) > 1:
            shape[0] = 1
        if self.feature_count and self.feature_count > 1 and shape.count(self.feature_count) > 1:
            raise InputError(f"its shape {shape} leaves ambiguous which axis holds the features")
        return self.add_input(shape)

    def _read_operator(self, operator: Operator) -> Any:
        if any(isinstance(value, Output) for value in operator.inputs):
            return apply_postprocessing(operator)
        if operator.name in _FUSED_OPERATORS:
            return self._read_fused(operator)
        if operator.name in REARRANGEMENTS:
            result = REARRANGEMENTS[operator.name](operator)
            if operator.inputs and (constant := self.constants.get(id(operator.inputs[0]))):
                scales = operator._replace(inputs=[constant.scales, *operator.inputs[1:]])
                self.constants[id(result)] = _Constant(
                    result, REARRANGEMENTS[operator.name](scales)
                )
            return result
        if operator.name in ARITHMETIC:
            return self._read_arithmetic(operator)
        return _HANDLERS[operator.name](self, operator)

    def _read_fused(self, operator: Operator) -> Any:
        name, inputs, bias = _FUSED_OPERATORS[operator.name], list(operator.inputs), None
        if name in ("Conv", "Gemm"):
            inputs += [None] * (9 - len(inputs))
            bias = inputs.pop(8 if name == "Conv" else 6)
        if name == "Concat":
            inputs = inputs[2:] + inputs[:2]
        inputs += [None] * (len(inputs) % 3 == 1)
        axis = int(name == "MatMul" or (name == "Gemm" and not operator.get_attribute("transB")))
        operands = [
            self._dequantize_tensor(*inputs[start : start + 3], axis=axis)
            for start in range(0, len(inputs) - 2, 3)
        ]
        if bias is not None:
            operands.append(
                bias * inputs[1].astype(float) * inputs[4] * operator.get_attribute("alpha", 1)
            )
        result = self._read_operator(operator._replace(name=name, inputs=operands))
        if isinstance(result, Output) or inputs[-2] is None:
            return result
        return self.add_quantizer(result, _create_quantization(*inputs[-2:]))

    def _dequantize_tensor(
        self, data: Array, scale: Array, zero_point: Array | None = None, *, axis: int
    ) -> Array:
        if not is_constant(data):
            if zero_point is None and self.network.get_quantization(data):
                return data
            quantization = _create_quantization(scale, zero_point)
            if self.network.get_quantization(data) not in (None, quantization):
                raise InputError("it must use the scale and zero point that quantised its input")
            return self.add_quantizer(data, quantization)
        scales, zero_points = _broadcast_parameters(data, scale, zero_point, axis)
        values = np.asarray((data - zero_points) * scales)
        self.constants[id(values)] = _Constant(values, scales)
        return values

    def read_dequantize(self, operator: Operator) -> Array:
        return self._dequantize_tensor(*operator.inputs, axis=operator.get_attribute("axis", 1))

    def read_quantize(self, operator: Operator) -> Array:
        data, scale, zero_point = operator.get_inputs(3)
        if zero_point is None:
            code = operator.get_attribute("output_dtype") or onnx.TensorProto.UINT8
            zero_point = np.zeros((), onnx.helper.tensor_dtype_to_np_dtype(code))
        if not is_constant(data):
            return self.add_quantizer(data, _create_quantization(scale, zero_point))
        scales, zero_points = _broadcast_parameters(
            data, scale, zero_point, operator.get_attribute("axis", 1)
        )
        limits, steps = np.iinfo(zero_point.dtype), data / scales.astype(data.dtype)
        return np.clip(np.rint(steps) + zero_points, limits.min, limits.max)

    def _get_weight_scales(self, weights: Array, output_axis: int) -> FloatArray | None:
        """The file's scale for each output, if its weights fit int8 without a zero point."""
        if not (constant := self.constants.get(id(weights))):
            return None
        rows = np.moveaxis(constant.scales, output_axis, 0).reshape(weights.shape[output_axis], -1)
        steps = np.rint(weights / constant.scales)
        fits = steps.min() >= -128 and steps.max() <= 127 and (rows == rows[:, :1]).all()
        return rows[:, 0] if fits else None

    def read_convolution(self, operator: Operator) -> References:
        data, weights, bias = operator.get_inputs(3)
        maps = _to_channels_last(data)[0]
        result = self.add_convolution(
            maps,
            _to_channels_last(weights),
            bias,
            _create_window(operator, maps.shape, weights.shape[2:]),
            weight_scales=self._get_weight_scales(weights, 0),
        )
        return _to_channels_first(result, data.ndim)

    def read_pooling(self, operator: Operator, function: Literal["average", "max"]) -> References:
        data = operator.inputs[0]
        maps = _to_channels_last(data)[0]
        window = _create_window(operator, maps.shape, operator.attributes["kernel_shape"])
        if operator.get_attribute("count_include_pad") and np.any(window.padding):
            if operator.get_attribute("ceil_mode"):
                raise InputError("ceil_mode with count_include_pad and padding is not supported")
            return _to_channels_first(self.add_mean(maps, window), data.ndim)
        return _to_channels_first(self.add_pooling(maps, function, window), data.ndim)

    def read_reduction(self, operator: Operator, function: Literal["average", "max"]) -> References:
        data, axes = operator.inputs[0], operator.get_operand(1, "axes")
        if axes is None:
            axes = range(2 * operator.name.startswith("Global"), data.ndim)
        return self.add_reduction(
            data,
            list(axes),
            bool(operator.get_attribute("keepdims", 1)),
            lambda columns, window: self.add_pooling(columns, function, window),
        )

    def read_product(self, operator: Operator) -> References:
        data, weights, bias = operator.get_inputs(3)
        if is_constant(data) or not is_constant(weights) or weights.ndim != 2:
            raise InputError("it must multiply data by a constant matrix, in that order")
        axis, alpha = (
            int(not operator.get_attribute("transB")),
            operator.get_attribute("alpha", 1.0),
        )
        scales = self._get_weight_scales(weights, axis)
        return self.add_dense(
            data.T if operator.get_attribute("transA") else data,
            np.moveaxis(weights, axis, 0) * alpha,
            None if bias is None else bias * operator.get_attribute("beta", 1.0),
            weight_scales=None if scales is None else scales * abs(alpha),
        )

    def _read_arithmetic(self, operator: Operator) -> Array:
        name, (first, second) = operator.name, operator.inputs
        if is_constant(first) and is_constant(second):
            check_shape(np.broadcast_shapes(first.shape, second.shape))
            return np.asarray(ARITHMETIC[name](first, second)).astype(first.dtype)
        if not (is_constant(first) or is_constant(second)):
            if name not in ("Add", "Sub"):
                raise InputError("one of its inputs must be a constant")
            return self.add_sum(first, second if name == "Add" else self.add_affine(second, -1.0))
        if name == "Div" and is_constant(first):
            raise InputError("its divisor must be a constant")

        def apply_operator(value: float) -> Array:
            operands = (
                each if is_constant(each) else np.float64(value) for each in (first, second)
            )
            return np.asarray(ARITHMETIC[name](*operands))

        offset = apply_operator(0)
        gain = apply_operator(1) - offset if name != "Add" else 1.0
        gain = np.sign(gain) if name == "Sub" else gain
        return self.add_affine(second if is_constant(first) else first, gain, offset)

    def read_batch_normalization(self, operator: Operator) -> References:
        data, scale, bias, mean, variance = operator.inputs
        if operator.get_attribute("training_mode"):
            raise InputError("it is in training mode; call eval() on the model before exporting")
        gain = scale / np.sqrt(variance.astype(float) + operator.get_attribute("epsilon", 1e-5))
        shape = (-1, *[1] * (data.ndim - 2))
        return self.add_affine(data, gain.reshape(shape), (bias - mean * gain).reshape(shape))

    def read_scaler(self, operator: Operator) -> References:
        gain = np.array(operator.get_attribute("scale", 1.0))
        return self.add_affine(
            operator.inputs[0], gain, -gain * operator.get_attribute("offset", 0.0)
        )

    def read_clip(self, operator: Operator) -> References:
        low = operator.get_operand(1, "min", 0.0 if operator.name == "Relu" else -math.inf)
        high = operator.get_operand(2, "max", math.inf)
        return self.add_clip(operator.inputs[0], np.asarray(low).item(), np.asarray(high).item())

    def read_linear_classifier(self, operator: Operator) -> list[Output]:
        data, transform = operator.inputs[0], operator.get_attribute("post_transform", b"NONE")
        functions: dict[bytes, Any] = {b"NONE": None, b"SOFTMAX": "softmax", b"LOGISTIC": "sigmoid"}
        if transform not in functions:
            raise InputError(f"post_transform {transform.decode():.30} is not supported")
        weights = np.reshape(operator.attributes["coefficients"], (-1, data.size))
        logits = self.add_dense(data.reshape(1, -1), weights, operator.get_attribute("intercepts"))
        return [Output(logits, functions[transform], is_exclusive=True)] * 2

    def read_final_function(
        self, operator: Operator, function: Literal["softmax", "sigmoid"] | None
    ) -> Output:
        logits = operator.inputs[0]
        if function != "sigmoid":
            axis = operator.get_attribute("axis", -1 if function else 0)
            if logits.shape[axis] != logits.size:
                raise InputError(f"axis {axis} of its input {logits.shape} must hold every score")
        return Output(logits, function)


def _is_supported(node: onnx.NodeProto, values: Mapping[str, Any]) -> bool:
    reads_scores = any(isinstance(values.get(name), Output) for name in node.input)
    tables = (_HANDLERS, _FUSED_OPERATORS, REARRANGEMENTS, ARITHMETIC)
    is_standard = node.domain in ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
    return is_standard and (reads_scores or any(node.op_type in table for table in tables))


def _select_output(values: Sequence[Any]) -> Output:
    """Several outputs, such as a label and probabilities, must derive from the same logits."""
    outputs = [value if isinstance(value, Output) else Output(value) for value in values]
    if any(not np.array_equal(each.logits.flat, outputs[0].logits.flat) for each in outputs):
        raise InputError(f"it must have 1 tensor of scores, got {len(outputs)} outputs")
    output = max(outputs, key=lambda each: each.function is not None)
    if output.form != "scores":
        raise InputError(f"its output must be the scores, but it is their {output.form}")
    return output


def _create_quantization(scale: Array, zero_point: Array | None) -> Quantization:
    """A uint8 tensor is represented in int8, with its zero point lowered by 128."""
    zero_point = np.zeros((), np.uint8) if zero_point is None else zero_point
    if zero_point.dtype not in (np.int8, np.uint8) or scale.size != 1:
        raise InputError(
            f"activations must be int8 or uint8 with 1 scale, got {zero_point.dtype} "
            f"with {scale.size}"
        )
    return create_quantization(scale.item(), zero_point.item() - 128 * (zero_point.dtype == "u1"))


def _broadcast_parameters(
    data: Array, scale: Array, zero_point: Array | None, axis: int
) -> list[FloatArray]:
    if scale.ndim > 1:
        raise InputError("block quantisation is not supported")
    shape = [-1 if index == axis % data.ndim else 1 for index in range(data.ndim)]
    return [
        np.broadcast_to(
            np.reshape(values, shape if np.size(values) > 1 else ()), data.shape
        ).astype(float)
        for values in (scale, 0 if zero_point is None else zero_point)
    ]


def _to_channels_last(array: Array) -> Array:
    if array.ndim not in (3, 4):
        raise InputError(f"it must have 1 or 2 spatial axes, got {array.ndim - 2}")
    return np.moveaxis(array if array.ndim == 4 else array[..., None], 1, -1)


def _to_channels_first(maps: References, rank: int) -> References:
    result = np.moveaxis(maps, -1, 0)[None]
    return result if rank == 4 else result[..., 0]


def _create_window(operator: Operator, shape: Sequence[int], size: Sequence[int]) -> Window:
    def make_pair(values: Sequence[int], default: int) -> Any:
        return (*values, default, default)[:2]

    pads = operator.get_attribute("pads", [])
    starts, ends = make_pair(pads[: len(size)], 0), make_pair(pads[len(size) :], 0)
    strides, dilations = (
        make_pair(operator.get_attribute(key, []), 1) for key in ("strides", "dilations")
    )
    window = Window(make_pair(size, 1), strides, dilations)
    if (mode := operator.get_attribute("auto_pad", b"NOTSET")).startswith(b"SAME"):
        starts, ends = zip(*window.pad_same(shape).padding, strict=True)
        starts, ends = (starts, ends) if mode == b"SAME_UPPER" else (ends, starts)
    elif operator.get_attribute("ceil_mode"):
        # The last, partial window is kept if it starts before the end of the data.
        lengths = np.add(shape[:2], starts)
        extra = -(lengths + ends - window.spans) % strides
        ends = (ends + extra * (ends + extra < window.spans)).tolist()
    return window._replace(padding=((starts[0], ends[0]), (starts[1], ends[1])))


_HANDLERS: dict[str, Callable[[_Reader, Operator], Any]] = {
    "ArgMax": partial(_Reader.read_final_function, function=None),
    "ArrayFeatureExtractor": lambda _, operator: operator.inputs[0][
        ..., operator.inputs[1].ravel()
    ],
    "AveragePool": partial(_Reader.read_pooling, function="average"),
    "BatchNormalization": _Reader.read_batch_normalization,
    "Clip": _Reader.read_clip,
    "Conv": _Reader.read_convolution,
    "DequantizeLinear": _Reader.read_dequantize,
    "Gemm": _Reader.read_product,
    "GlobalAveragePool": partial(_Reader.read_reduction, function="average"),
    "GlobalMaxPool": partial(_Reader.read_reduction, function="max"),
    "LinearClassifier": _Reader.read_linear_classifier,
    "LogSoftmax": partial(_Reader.read_final_function, function="softmax"),
    "MatMul": _Reader.read_product,
    "MaxPool": partial(_Reader.read_pooling, function="max"),
    "QuantizeLinear": _Reader.read_quantize,
    "ReduceMax": partial(_Reader.read_reduction, function="max"),
    "ReduceMean": partial(_Reader.read_reduction, function="average"),
    "Relu": _Reader.read_clip,
    "Scaler": _Reader.read_scaler,
    "Sigmoid": partial(_Reader.read_final_function, function="sigmoid"),
    "Softmax": partial(_Reader.read_final_function, function="softmax"),
    "ZipMap": lambda _, operator: Output(operator.inputs[0]),
}
