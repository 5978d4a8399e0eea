"""Builds floating-point ONNX files, and runs them in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper


class OnnxBuilder:
    """Tensors are names, and the input is `x`, with a dynamic batch axis."""

    def __init__(self, input_shape, seed=0):
        self.rng = np.random.default_rng(seed)
        self.input_shape = input_shape
        self.nodes, self.initializers = [], []

    def draw_weights(self, *shape):
        """Random weights that keep the variance of the activations near 1."""
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def add_operator(self, name, *operands, **attributes):
        """An operand that is not a string becomes an initializer."""
        inputs = [each if isinstance(each, str) else self._add_constant(each) for each in operands]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(name, inputs, [output], **attributes))
        return output

    def add_convolution(self, data, *shape, **attributes):
        return self.add_operator(
            "Conv", data, self.draw_weights(*shape), self.draw_weights(shape[0]), **attributes
        )

    def add_dense(self, data, input_count, output_count=4):
        weights, bias = (
            self.draw_weights(output_count, input_count),
            self.draw_weights(output_count) / 4,
        )
        return self.add_operator(
            "Gemm", self.add_operator("Flatten", data), weights, bias, transB=1
        )

    def add_batch_normalization(self, data, count):
        variance = self.rng.uniform(0.5, 2, count)
        return self.add_operator(
            "BatchNormalization", data, *(self.draw_weights(count) for _ in range(3)), variance
        )

    def _add_constant(self, values):
        array, name = np.asarray(values), f"constant{len(self.initializers)}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.initializers.append(onnx.numpy_helper.from_array(array, name))
        return name

    def save(self, path, output_type=onnx.TensorProto.FLOAT, **options):
        """The output is that of the last operator."""
        graph = helper.make_graph(
            self.nodes,
            "test",
            [
                helper.make_tensor_value_info(
                    "x", onnx.TensorProto.FLOAT, ["batch", *self.input_shape]
                )
            ],
            [helper.make_tensor_value_info(self.nodes[-1].output[0], output_type, None)],
            self.initializers,
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
        onnx.save(model, path, **options)
        return path


def run_onnx(path, inputs):
    """The first output for each input. Fusions are off, so that operators act as specified."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    name = session.get_inputs()[0].name
    outputs = [session.run(None, {name: each[None].astype(np.float32)})[0] for each in inputs]
    return np.reshape(outputs, (len(inputs), -1))


def write_table(path, vectors, labels):
    header = ",".join(["label", *(f"x{index}" for index in range(vectors.shape[1]))])
    rows = [",".join(map(str, [label, *row])) for label, row in zip(labels, vectors, strict=True)]
    path.write_text("\n".join([header, *rows]) + "\n")
    return path
