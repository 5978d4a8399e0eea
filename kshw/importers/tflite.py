"""Reads a TFLite flatbuffer, in int8 or floating point, into a `Network`."""

import math
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import tflite
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.importers.builder import (
    NetworkBuilder,
    concatenate_tensors,
    pad_tensor,
    read_network_file,
)
from kshw.importers.network import (
    MAX_NODES,
    UNBOUNDED,
    FloatArray,
    Network,
    Output,
    Quantization,
    References,
    Variable,
    Window,
    check_shape,
    create_quantization,
    is_constant,
)
from kshw.tensor.quantized import SHIFT_RANGE, quantize_multiplier

type Array = NDArray[Any]

_TYPE_NAMES = {
    code: name.lower() for name, code in vars(tflite.TensorType).items() if name.isupper()
}
_CONSTANT_TYPES = ("float32", "float16", "int8", "int32", "int64")
_ACTIVATION_BOUNDS = {
    tflite.ActivationFunctionType.NONE: UNBOUNDED,
    tflite.ActivationFunctionType.RELU: (0.0, math.inf),
    tflite.ActivationFunctionType.RELU_N1_TO_1: (-1.0, 1.0),
    tflite.ActivationFunctionType.RELU6: (0.0, 6.0),
}
_OPTIONS_TYPES = {
    code: getattr(tflite, name)
    for name, code in vars(tflite.BuiltinOptions).items()
    if name.endswith("Options")
}


class _Operator(NamedTuple):
    """`inputs` holds None for an omitted operand. Constants are real values."""

    inputs: list[Any]
    input_tensors: list[Any]
    output_tensors: list[Any]
    options: Any

    @property
    def fields(self) -> dict[str, Any]:
        """The quantization and fused activation of the result."""
        code = getattr(self.options, "FusedActivationFunction", int)()
        if code not in _ACTIVATION_BOUNDS:
            raise InputError("its fused activation must be ReLU, ReLU6 or ReLU_N1_TO_1")
        quantization = _get_quantization(self.output_tensors[0])
        return {"quantization": quantization, "bounds": _ACTIVATION_BOUNDS[code]}


def read_tflite(path: Path, feature_count: int | None = None) -> Network:
    """`feature_count` is the size of a frame, or None if the whole input is one vector."""
    content = read_network_file(path)
    if content[4:8] != b"TFL3":
        raise InputError("it is not a TFLite file: the identifier TFL3 is missing")
    try:
        with np.errstate(all="ignore"):
            return _Reader(content, feature_count).read_network()
    except InputError:
        raise
    # The flatbuffer accessors check nothing, so a bad offset or index raises any of these.
    except (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as e:
        raise InputError(f"the TFLite file is damaged or truncated: {e!s:.100}") from None


class _Reader(NetworkBuilder):
    def __init__(self, content: bytes, feature_count: int | None) -> None:
        super().__init__(feature_count)
        self.network.rounding = "double"
        self.model = tflite.Model.GetRootAs(content)
        self.is_initialized = False
        self.variables: dict[bytes, Variable] = {}
        self.variable_values: dict[bytes, Array] = {}

    def read_network(self) -> Network:
        graph = self.model.Subgraphs(0)
        if (counts := (graph.InputsLength(), graph.OutputsLength())) != (1, 1):
            raise InputError("it must have 1 input and 1 output, got {} and {}".format(*counts))
        with self.enter_operator("input"):
            tensor = graph.Tensors(graph.Inputs(0))
            data = self.add_input(_get_shape(tensor), quantization=_get_quantization(tensor))
        result = self._read_operators(graph, {graph.Inputs(0): data})[graph.Outputs(0)]
        for name, variable in self.variables.items():
            variable.update = self.variable_values[name]
        self.network.output = result if isinstance(result, Output) else Output(result)
        return self.network

    def _read_operators(self, graph: Any, values: dict[int, Any]) -> dict[int, Any]:
        """Extend `values`, which maps tensor indices to constants and references."""
        if graph.OperatorsLength() > MAX_NODES:
            raise InputError(
                f"it has {graph.OperatorsLength()} operators; the limit is {MAX_NODES}"
            )
        for index in range(graph.OperatorsLength()):
            operator = graph.Operators(index)
            name = self._get_operator_name(operator)
            if name not in _HANDLERS and name not in _REARRANGEMENTS:
                raise InputError(f"operator {index}, {name}, is not supported")
            with self.enter_operator(f"operator {index}, {name}"):
                self._read_operator(graph, operator, name, values)
        return values

    def _get_operator_name(self, operator: Any) -> str:
        code = self.model.OperatorCodes(operator.OpcodeIndex())
        if code.CustomCode():
            return f"custom {code.CustomCode().decode(errors='replace')!r:.60}"
        return tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), f"code {code.BuiltinCode()}")

    def _read_operator(self, graph: Any, operator: Any, name: str, values: dict[int, Any]) -> None:
        indices = _to_list(operator.InputsAsNumpy())
        output_indices = _to_list(operator.OutputsAsNumpy())
        tensors = [graph.Tensors(index) if index >= 0 else None for index in indices]
        inputs = [
            values[index] if index in values else tensor and self._read_constant(tensor)
            for index, tensor in zip(indices, tensors, strict=True)
        ]
        if (
            inputs
            and isinstance(inputs[0], Output)
            and name in ("QUANTIZE", "DEQUANTIZE", "RESHAPE")
        ):
            values[output_indices[0]] = inputs[0]
            return
        if any(isinstance(value, Output) for value in inputs):
            raise InputError("it follows a softmax or sigmoid, which must be the last operator")
        options = None
        if table := operator.BuiltinOptions():
            options = _OPTIONS_TYPES[operator.BuiltinOptionsType()]()
            options.Init(table.Bytes, table.Pos)
        output_tensors = list(map(graph.Tensors, output_indices))
        parsed = _Operator(inputs, tensors, output_tensors, options)
        result = (
            _HANDLERS[name](self, parsed) if name in _HANDLERS else _REARRANGEMENTS[name](parsed)
        )
        results = result if isinstance(result, list) else [result]
        self.count_elements(inputs + results)
        for index, tensor, value in zip(output_indices, output_tensors, results, strict=True):
            if isinstance(value, np.ndarray) and not is_constant(value):
                self._check_result(value, tensor)
            values[index] = value

    def _check_result(self, value: References, tensor: Any) -> None:
        if (shape := _get_shape(tensor)) and value.size != math.prod(shape):
            raise InputError(f"its result has the shape {list(value.shape)}, but declares {shape}")
        quantization = _get_quantization(tensor)
        if quantization and quantization != self.network.get_quantization(value):
            raise InputError("its input and output must have the same quantization")

    def _read_constant(self, tensor: Any) -> Array:
        type_name = _TYPE_NAMES[tensor.Type()]
        if type_name not in _CONSTANT_TYPES or tensor.Sparsity():
            raise InputError(f"constants must be dense, and one of {', '.join(_CONSTANT_TYPES)}")
        buffer = self.model.Buffers(tensor.Buffer())
        content = buffer.DataAsNumpy() if buffer.DataLength() else b""
        array = np.frombuffer(content, type_name).reshape(_get_shape(tensor))
        if (scales := _get_scales(tensor)) is None or type_name != "int8":
            return array
        parameters, shape = tensor.Quantization(), [1] * array.ndim
        if len(scales) > 1:
            shape[parameters.QuantizedDimension()] = -1
        zero_points = np.resize(parameters.ZeroPointAsNumpy(), len(scales)).astype(float)
        return (array - zero_points.reshape(shape)) * scales.reshape(shape)

    def _get_parameters(self, operator: _Operator, channel_count: int) -> dict[str, Any]:
        """The bias, weight scales and fields of a convolution or dense layer."""
        data, bias = operator.inputs[0], [*operator.inputs, None][2]
        if (scales := _get_scales(operator.input_tensors[1])) is not None:
            scales = np.broadcast_to(scales, channel_count)
        if bias is not None and bias.dtype.kind == "i":
            bias = bias * scales * self._get_scale(data)
        return {"bias": bias, "weight_scales": scales, **operator.fields}

    def _get_scale(self, data: References) -> float:
        if not (quantization := self.network.get_quantization(data)):
            raise InputError("its input must be quantised, as its output is")
        return quantization.scale

    def read_convolution(self, operator: _Operator, is_depthwise: bool = False) -> References:
        (data,), weights, options = operator.inputs[0], operator.inputs[1], operator.options
        weights = weights.transpose(3, 1, 2, 0) if is_depthwise else weights
        dilations = options.DilationHFactor(), options.DilationWFactor()
        window = _create_window(data, weights.shape[1:3], options, dilations)
        parameters = self._get_parameters(operator, len(weights))
        return self.add_convolution(data, weights, window=window, **parameters)[None]

    def read_dense(self, operator: _Operator) -> References:
        data, weights = operator.inputs[:2]
        if not (operator.options and operator.options.KeepNumDims()):
            data = data.reshape(-1, weights.shape[1])
        return self.add_dense(data, weights, **self._get_parameters(operator, len(weights)))

    def read_pooling(self, operator: _Operator, function: Literal["average", "max"]) -> References:
        (data,), options = operator.inputs[0], operator.options
        window = _create_window(data, (options.FilterHeight(), options.FilterWidth()), options)
        return self.add_pooling(data, function, window, **operator.fields)[None]

    def read_reduction(self, operator: _Operator, function: Literal["average", "max"]) -> Array:
        def add_pooling(data: References, window: Window) -> References:
            fields = operator.fields
            if function == "max" or not fields["quantization"]:
                return self.add_pooling(data, function, window)
            # The reference kernel divides the fixed-point multiplier by the count, truncating.
            ratio = self._get_scale(data) / fields["quantization"].scale
            multiplier, shift = quantize_multiplier(ratio)
            extra = np.minimum(len(data).bit_length() - 1, SHIFT_RANGE.high - shift)
            fields["fixed_point"] = (multiplier << extra) // len(data), shift + extra
            return self.add_mean(data, window, **fields)

        data, axes = operator.inputs
        keeps_axes = bool(operator.options and operator.options.KeepDims())
        return self.add_reduction(data, axes.ravel().tolist(), keeps_axes, add_pooling)

    def read_add(self, operator: _Operator) -> References:
        data, other, other_tensor = _order_operands(operator)
        if is_constant(other):
            if not (quantization := _get_quantization(other_tensor)):
                return self.add_affine(data, offset=other, **operator.fields)
            # Zero gains and a unit multiplier produce the int8 constant as a tensor.
            gain_scale = quantization.scale / self._get_scale(data)
            other = self.add_affine(data, 0.0, other, gain_scale, quantization=quantization)
        return self.add_sum(data.reshape(other.shape), other, **operator.fields)

    def read_multiply(self, operator: _Operator) -> References:
        data, gain, gain_tensor = _order_operands(operator)
        if not is_constant(gain):
            raise InputError("one of its inputs must be a constant")
        if not (quantization := _get_quantization(gain_tensor)):
            return self.add_affine(data, gain, **operator.fields)
        return self._add_rescaling(data, gain, quantization.scale, operator.fields)

    def read_clip(self, operator: _Operator, bounds: tuple[float, float]) -> References:
        fields = operator.fields | {"bounds": bounds}
        if not fields["quantization"]:
            return self.add_clip(operator.inputs[0], *bounds)
        return self._add_rescaling(operator.inputs[0], 1.0, 1.0, fields)

    def _add_rescaling(
        self, data: References, gain: Array | float, gain_scale: float, fields: dict[str, Any]
    ) -> References:
        """The element-wise kernels compute their multiplier in float32."""
        ratio = np.float32(self._get_scale(data)) * gain_scale / fields["quantization"].scale
        fixed_point = quantize_multiplier(float(ratio))
        return self.add_affine(data, gain, 0.0, gain_scale, fixed_point=fixed_point, **fields)

    def read_quantize(self, operator: _Operator) -> References:
        if not (quantization := _get_quantization(operator.output_tensors[0])):
            raise InputError("its output must be int8 or uint8")
        return self.add_quantizer(operator.inputs[0], quantization)

    def read_final_function(
        self, operator: _Operator, function: Literal["softmax", "sigmoid"]
    ) -> Output:
        gain = operator.options.Beta() if function == "softmax" else 1.0
        logits = operator.inputs[0]
        if function == "softmax" and logits.shape[-1] != logits.size:
            raise InputError(f"the last axis of its input {logits.shape} must hold every score")
        return Output(logits, function, gain)

    def read_initializer(self, operator: _Operator) -> list[Array]:
        index = operator.options.InitSubgraphIndex()
        if index < 1 or self.is_initialized:
            raise InputError("it must occur once, and call another subgraph")
        self.is_initialized = True
        self._read_operators(self.model.Subgraphs(index), {})
        return []

    def read_variable(self, operator: _Operator) -> References:
        name, tensor = operator.inputs[0], operator.output_tensors[0]
        value = self.variable_values.get(name)
        if value is None or is_constant(value):
            if value is None or value.any():
                raise InputError("the variable must be initialised to zero")
            shape = (1, 1, value.size)
            self.variables[name] = Variable(shape=shape, quantization=_get_quantization(tensor))
            self.variable_values[name] = self.add_node(self.variables[name]).reshape(value.shape)
        return self.variable_values[name]

    def read_assignment(self, operator: _Operator) -> list[Array]:
        name, value = operator.inputs
        if name in self.variables and (
            is_constant(value) or value.shape != self.variable_values[name].shape
        ):
            raise InputError("a variable must be assigned data of its own shape")
        self.variable_values[name] = value
        return []


def _to_list(vector: Array | int) -> list[int]:
    """The accessors return 0 for an absent vector."""
    return [] if isinstance(vector, int) else vector[:MAX_NODES].tolist()


def _get_shape(tensor: Any) -> list[int]:
    check_shape([length or 1 for length in _to_list(tensor.ShapeAsNumpy())])
    return _to_list(tensor.ShapeAsNumpy())


def _get_scales(tensor: Any) -> FloatArray | None:
    parameters = tensor.Quantization()
    if not parameters or not parameters.ScaleLength():
        return None
    return parameters.ScaleAsNumpy().astype(float)


def _get_quantization(tensor: Any) -> Quantization | None:
    """A uint8 tensor is represented in int8, with its zero point lowered by 128."""
    type_name, scales = _TYPE_NAMES[tensor.Type()], _get_scales(tensor)
    if type_name in ("float32", "float16"):
        return None
    if type_name not in ("int8", "uint8") or scales is None or len(scales) > 1:
        raise InputError(f"activations must be float32, or int8 with one scale, got {type_name}")
    zero_point = tensor.Quantization().ZeroPoint(0) - 128 * (type_name == "uint8")
    return create_quantization(scales[0], zero_point)


def _create_window(
    data: References, size: tuple[int, int], options: Any, dilations: tuple[int, int] = (1, 1)
) -> Window:
    window = Window(size, (options.StrideH(), options.StrideW()), dilations)
    return window.pad_same(data.shape) if options.Padding() == tflite.Padding.SAME else window


def _order_operands(operator: _Operator) -> tuple[References, Array, Any]:
    """The data operand of a commutative operator, the other operand, and that one's tensor."""
    other = int(not is_constant(operator.inputs[0]))
    return operator.inputs[1 - other], operator.inputs[other], operator.input_tensors[other]


def _read_reshape(operator: _Operator) -> Array:
    return operator.inputs[0].reshape(_get_shape(operator.output_tensors[0]))


def _read_slice(operator: _Operator) -> Array:
    data, starts, sizes = operator.inputs
    return data[
        tuple(map(slice, starts, np.where(sizes < 0, data.shape, starts + sizes), strict=True))
    ]


def _read_strided_slice(operator: _Operator) -> Array:
    options, keys = operator.options, list[Any]()
    for axis, (start, stop, step) in enumerate(zip(*operator.inputs[1:], strict=True)):
        if options.EllipsisMask() >> axis & 1:
            keys.append(...)
        elif options.NewAxisMask() >> axis & 1:
            keys.append(None)
        elif options.ShrinkAxisMask() >> axis & 1:
            keys.append(start)
        else:
            stop = start + stop if options.Offset() else stop
            start = None if options.BeginMask() >> axis & 1 else start
            keys.append(slice(start, None if options.EndMask() >> axis & 1 else stop, step))
    return np.asarray(operator.inputs[0][tuple(keys)])


def _read_split(operator: _Operator) -> list[Array]:
    axis, data = operator.inputs
    return np.split(data, len(operator.output_tensors), axis.item())


def _read_split_by_sizes(operator: _Operator) -> list[Array]:
    data, sizes, axis = operator.inputs
    sizes = np.where(sizes < 0, data.shape[axis.item()] - sizes.sum() - 1, sizes)
    return np.split(data, sizes.cumsum()[:-1], axis.item())


def _read_concatenate(operator: _Operator) -> Array:
    if operator.options.FusedActivationFunction():
        raise InputError("a fused activation is not supported")
    return concatenate_tensors(operator.inputs, operator.options.Axis())


_REARRANGEMENTS: dict[str, Callable[[_Operator], Any]] = {
    "CONCATENATION": _read_concatenate,
    "DEQUANTIZE": _read_reshape,
    "EXPAND_DIMS": _read_reshape,
    "PACK": lambda operator: np.stack(operator.inputs, operator.options.Axis()),
    "PAD": lambda operator: pad_tensor(*operator.inputs),
    "RESHAPE": _read_reshape,
    "SHAPE": lambda operator: np.array(operator.inputs[0].shape),
    "SLICE": _read_slice,
    "SPLIT": _read_split,
    "SPLIT_V": _read_split_by_sizes,
    "SQUEEZE": _read_reshape,
    "STRIDED_SLICE": _read_strided_slice,
    "TRANSPOSE": lambda operator: np.transpose(*operator.inputs),
    "VAR_HANDLE": lambda operator: operator.options.SharedName(),
}
_HANDLERS: dict[str, Callable[[_Reader, _Operator], Any]] = {
    "ADD": _Reader.read_add,
    "ASSIGN_VARIABLE": _Reader.read_assignment,
    "AVERAGE_POOL_2D": partial(_Reader.read_pooling, function="average"),
    "CALL_ONCE": _Reader.read_initializer,
    "CONV_2D": _Reader.read_convolution,
    "DEPTHWISE_CONV_2D": partial(_Reader.read_convolution, is_depthwise=True),
    "FULLY_CONNECTED": _Reader.read_dense,
    "LOGISTIC": partial(_Reader.read_final_function, function="sigmoid"),
    "MAX_POOL_2D": partial(_Reader.read_pooling, function="max"),
    "MEAN": partial(_Reader.read_reduction, function="average"),
    "MUL": _Reader.read_multiply,
    "QUANTIZE": _Reader.read_quantize,
    "READ_VARIABLE": _Reader.read_variable,
    "REDUCE_MAX": partial(_Reader.read_reduction, function="max"),
    "RELU": partial(_Reader.read_clip, bounds=(0.0, math.inf)),
    "RELU6": partial(_Reader.read_clip, bounds=(0.0, 6.0)),
    "SOFTMAX": partial(_Reader.read_final_function, function="softmax"),
}
