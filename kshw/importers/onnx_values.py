"""The ONNX operators that add no node: constants, rearrangements and class post-processing."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from kshw.errors import InputError
from kshw.importers.builder import concatenate_tensors, pad_tensor
from kshw.importers.network import Output, check_shape, is_constant

type Array = NDArray[Any]

_SCORE_PRESERVING = (
    "ArgMax",
    "Cast",
    "DequantizeLinear",
    "Flatten",
    "Identity",
    "Normalizer",
    "QuantizeLinear",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "ZipMap",
)


class Operator(NamedTuple):
    """An input is a constant, references, an `Output`, or None if it is omitted."""

    name: str
    inputs: list[Any]
    attributes: dict[str, Any]
    output_count: int

    def get_attribute(self, key: str, default: Any = None) -> Any:
        return self.attributes.get(key, default)

    def get_inputs(self, count: int) -> list[Any]:
        return (self.inputs + [None] * count)[:count]

    def get_operand(self, index: int, key: str, default: Any = None) -> Any:
        """The constant input `index`, which older operator sets give as the attribute `key`."""
        value = self.get_inputs(index + 1)[index]
        if value is not None and not is_constant(value):
            raise InputError(f"{key} must be a constant")
        return self.get_attribute(key, default) if value is None else value.tolist()


def parse_operator(node: onnx.NodeProto, values: Mapping[str, Any]) -> Operator:
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if attributes.get("channels_last"):
        raise InputError("channels_last is not supported")
    inputs = [values[name] if name else None for name in node.input]
    return Operator(node.op_type, inputs, attributes, len(node.output))


def convert_tensor(value: Any) -> Array:
    return (
        onnx.numpy_helper.to_array(value)
        if isinstance(value, onnx.TensorProto)
        else np.array(value)
    )


def get_class_labels(operator: Operator) -> list[str]:
    """The class names that a scikit-learn classifier's operator holds, if any."""
    keys = [key for key in operator.attributes if key.startswith("classlabels_")]
    labels = operator.attributes[keys[0]] if keys else []
    if operator.name == "ArrayFeatureExtractor" and isinstance(operator.inputs[1], Output):
        labels = operator.inputs[0].ravel().tolist()
    return [label.decode() if isinstance(label, bytes) else str(label) for label in labels]


def apply_postprocessing(operator: Operator) -> Output:
    """Follow an operator that reads the scores. It must leave the decision unchanged."""
    first, last = operator.inputs[0], operator.inputs[-1]
    output = first if isinstance(first, Output) else last
    forms = [each.form if isinstance(each, Output) else None for each in operator.inputs]
    is_binary = output.function == "sigmoid" and output.logits.size == 1
    match operator.name, forms:
        case name, ["scores", *_] if name in _SCORE_PRESERVING:
            return output
        case "ArrayFeatureExtractor", [None, "scores"]:
            return output
        case "ArrayFeatureExtractor", ["scores", None] if output.is_exclusive:
            # A binary classifier's decision function is the second of its two scores.
            if output.logits.size == 2 and last.ravel().tolist() == [1]:
                return output
        case "Sub", [None, "scores"] if is_binary and np.all(first == 1):
            return output._replace(form="complement")
        case "Concat", ["complement", "scores"]:
            return last
        case "Abs", ["scores"] if output.function:
            return output
        case "ReduceSum", ["scores", *_] if output.function:
            return output._replace(form="total")
        case "Div", ["scores", "total"]:
            return output._replace(is_exclusive=True)
        # The guard of that division against a total of zero.
        case ("Sub" | "Equal", ["total", "total"]) | ("Where", ["total", "scores", "scores"]):
            return last
    raise InputError("it follows a softmax or sigmoid, which must be the last operator")


def _read_cast(operator: Operator) -> Array:
    data, dtype = (
        operator.inputs[0],
        onnx.helper.tensor_dtype_to_np_dtype(operator.get_attribute("to")),
    )
    if is_constant(data):
        return data.astype(dtype)
    if dtype.kind != "f":
        raise InputError(f"casting data to {dtype} is not supported")
    return data


def _read_fill(operator: Operator) -> Array:
    check_shape(operator.inputs[0])
    return np.full(operator.inputs[0], convert_tensor(operator.get_attribute("value", [0.0]))[0])


def _read_flatten(operator: Operator) -> Array:
    data = operator.inputs[0]
    return data.reshape(math.prod(data.shape[: operator.get_attribute("axis", 1)]), -1)


def _read_gather(operator: Operator) -> Array:
    (data, indices), axis = operator.inputs, operator.get_attribute("axis", 0)
    if not is_constant(indices):
        raise InputError("indices must be a constant")
    check_shape([data.size // data.shape[axis], indices.size])
    return np.asarray(np.take(data, indices, axis))


def _read_pad(operator: Operator) -> Array:
    data = operator.inputs[0]
    if operator.get_attribute("mode", b"constant") != b"constant" or np.any(
        operator.get_operand(2, "value")
    ):
        raise InputError("only padding with zeros is supported")
    widths = np.zeros((data.ndim, 2), int)
    axes = operator.get_operand(3, "axes", list(range(data.ndim)))
    widths[axes] = np.reshape(operator.get_operand(1, "pads"), (2, -1)).T
    return pad_tensor(data, widths)


def _read_reshape(operator: Operator) -> Array:
    data, lengths = operator.inputs[0], operator.get_operand(1, "shape")
    shape = [length or data.shape[axis] for axis, length in enumerate(lengths)]
    if not is_constant(data) and len(shape) > 1 and math.prod(shape[1:]) == data.size:
        # An export with a fixed batch size repeats that size here.
        shape[0] = 1
    return data.reshape(shape)


def _read_slice(operator: Operator) -> Array:
    data, starts = operator.inputs[0], operator.get_operand(1, "starts")
    axes = operator.get_operand(3, "axes", range(len(starts)))
    steps = operator.get_operand(4, "steps", [1] * len(starts))
    keys = [slice(None)] * data.ndim
    for axis, *bounds in zip(axes, starts, operator.get_operand(2, "ends"), steps, strict=True):
        keys[axis] = slice(*bounds)
    return data[tuple(keys)]


def _read_split(operator: Operator) -> list[Array]:
    data, axis, count = operator.inputs[0], operator.get_attribute("axis", 0), operator.output_count
    sizes = operator.get_operand(1, "split", [math.ceil(data.shape[axis] / count)] * count)
    return np.split(data, np.cumsum(sizes[:-1]), axis)


def _read_squeeze(operator: Operator) -> Array:
    axes = operator.get_operand(1, "axes")
    return operator.inputs[0].squeeze(None if axes is None else tuple(axes))


def _get_shape(operator: Operator) -> Array:
    return np.array(
        operator.inputs[0].shape[operator.get_attribute("start") : operator.get_attribute("end")]
    )


ARITHMETIC: dict[str, np.ufunc] = {
    "Add": np.add,
    "Div": np.divide,
    "Mul": np.multiply,
    "Sub": np.subtract,
}
REARRANGEMENTS: dict[str, Callable[[Operator], Any]] = {
    "Cast": _read_cast,
    "Concat": lambda operator: concatenate_tensors(operator.inputs, operator.get_attribute("axis")),
    "Constant": lambda operator: convert_tensor(*operator.attributes.values()),
    "ConstantOfShape": _read_fill,
    "Dropout": lambda operator: operator.inputs[0],
    "Flatten": _read_flatten,
    "Gather": _read_gather,
    "Identity": lambda operator: operator.inputs[0],
    "Pad": _read_pad,
    "Reshape": _read_reshape,
    "Shape": _get_shape,
    "Slice": _read_slice,
    "Split": _read_split,
    "Squeeze": _read_squeeze,
    "Transpose": lambda operator: operator.inputs[0].transpose(operator.get_attribute("perm")),
    "Unsqueeze": lambda operator: np.expand_dims(
        operator.inputs[0], operator.get_operand(1, "axes")
    ),
}
