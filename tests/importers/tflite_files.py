"""Builds int8 TFLite files, and runs them in LiteRT's reference kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def create_table(table_type, **fields):
    table = table_type()
    vars(table).update(fields)
    return table


class TfliteBuilder:
    """Tensors are indices. Each `add_` method of an operator draws its parameters from `rng`."""

    def __init__(self, input_shape, seed=0):
        self.rng = np.random.default_rng(seed)
        self.buffers, self.codes = [schema.BufferT()], []
        self.graph = create_table(schema.SubGraphT, tensors=[], operators=[], inputs=[0])
        self.initializer = create_table(
            schema.SubGraphT, tensors=[], operators=[], inputs=[], outputs=[]
        )
        self.add_tensor(input_shape, *self.draw_quantization(0.1))

    def draw_quantization(self, scale):
        return scale * self.rng.uniform(0.8, 1.25), self.rng.integers(-40, 40)

    def get_shape(self, tensor):
        return list(self.graph.tensors[tensor].shape)

    def get_quantization(self, tensor):
        parameters = self.graph.tensors[tensor].quantization
        return parameters.scale[0], parameters.zeroPoint[0]

    def add_tensor(self, shape, scale=None, zero_point=0, data=None, axis=0, type_name="INT8"):
        tensor = create_table(
            schema.TensorT, shape=list(shape), type=vars(schema.TensorType)[type_name]
        )
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32).tolist()
            tensor.quantization = create_table(
                schema.QuantizationParametersT,
                scale=scales,
                zeroPoint=[int(zero_point)] * len(scales),
                quantizedDimension=axis,
            )
        if data is not None:
            tensor.buffer = len(self.buffers)
            content = np.asarray(data, type_name.lower()).tobytes()
            self.buffers.append(create_table(schema.BufferT, data=np.frombuffer(content, np.uint8)))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def add_integers(self, values):
        return self.add_tensor(np.shape(values), data=values, type_name="INT32")

    def add_operator(self, name, inputs, outputs, options_name=None, **options):
        if (code := vars(schema.BuiltinOperator)[name]) not in self.codes:
            self.codes.append(code)
        operator = create_table(
            schema.OperatorT, opcodeIndex=self.codes.index(code), inputs=inputs, outputs=outputs
        )
        if options_name:
            operator.builtinOptionsType = vars(schema.BuiltinOptions)[f"{options_name}Options"]
            operator.builtinOptions = create_table(
                vars(schema)[f"{options_name}OptionsT"], **options
            )
        self.graph.operators.append(operator)
        return outputs and outputs[0]

    def add_unary(self, name, data, shape, *operands, options_name=None, gain=None, **options):
        """The output keeps the quantization of `data`, or has about `gain` times its scale."""
        quantization = self.get_quantization(data)
        if gain:
            quantization = self.draw_quantization(quantization[0] * gain)
        output = self.add_tensor(shape, *quantization)
        return self.add_operator(name, [data, *operands], [output], options_name, **options)

    def add_weighted(self, name, data, shape, weight_shape, axis=0, is_per_channel=True, **options):
        count = weight_shape[axis]
        scales = self.rng.uniform(0.5, 1, count if is_per_channel else 1) / 74
        scales /= np.sqrt(np.prod(weight_shape) / count)
        weights = self.rng.integers(-127, 128, weight_shape)
        bias_scales = scales * self.get_quantization(data)[0]
        bias = self.rng.integers(-2000, 2000, count)
        operands = (
            self.add_tensor(weight_shape, scales, data=weights, axis=axis),
            self.add_tensor([count], bias_scales, data=bias, type_name="INT32"),
        )
        return self.add_unary(name, data, shape, *operands, gain=0.7, **options)

    def draw_geometry(self, data, spans, is_random):
        """Return the output's batch, height and width, and the options of a sliding window."""
        lengths = np.array(self.get_shape(data)[1:3])
        is_same = is_random and (self.rng.random() < 0.5 or (lengths < spans).any())
        strides = self.rng.integers(1, 3 if is_random else 2, 2)
        shape = -((lengths if is_same else lengths - spans + 1) // -strides)
        options = {"padding": int(not is_same), "strideH": strides[0], "strideW": strides[1]}
        return [1, *shape], options | {"fusedActivationFunction": self.rng.choice([0, 0, 1, 3])}

    def add_convolution(self, data, is_depthwise=False, size=None):
        """With a `size`, the convolution has no padding, stride or dilation."""
        channel_count, is_random = self.get_shape(data)[3], size is None
        size = self.rng.integers(1, 4, 2) if is_random else np.array(size)
        dilations = self.rng.integers(1, 3 if is_random else 2, 2)
        shape, options = self.draw_geometry(data, (size - 1) * dilations + 1, is_random)
        options |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
        if is_depthwise:
            multiplier = self.rng.integers(1, 3)
            shape.append(channel_count * multiplier)
            options |= {"options_name": "DepthwiseConv2D", "depthMultiplier": multiplier}
            weight_shape = [1, *size, shape[3]]
            return self.add_weighted("DEPTHWISE_CONV_2D", data, shape, weight_shape, 3, **options)
        shape.append(self.rng.integers(2, 7))
        weight_shape = [shape[3], *size, channel_count]
        return self.add_weighted(
            "CONV_2D", data, shape, weight_shape, options_name="Conv2D", **options
        )

    def add_dense(self, data, count=6):
        weight_shape = [count, np.prod(self.get_shape(data))]
        options = {"options_name": "FullyConnected", "is_per_channel": self.rng.random() < 0.5}
        return self.add_weighted("FULLY_CONNECTED", data, [1, count], weight_shape, **options)

    def add_pooling(self, data, name):
        size = self.rng.integers(1, 4, 2)
        shape, options = self.draw_geometry(data, size, True)
        options |= {"options_name": "Pool2D", "filterHeight": size[0], "filterWidth": size[1]}
        return self.add_unary(name, data, [*shape, self.get_shape(data)[3]], **options)

    def add_reduction(self, data, name):
        shape, axes = self.get_shape(data), [[1], [2], [1, 2]][self.rng.integers(3)]
        shape = [1 if axis in axes else length for axis, length in enumerate(shape)]
        options = {"options_name": "Reducer", "keepDims": True, "gain": 0.6 * (name == "MEAN")}
        return self.add_unary(name, data, shape, self.add_integers(axes), **options)

    def add_constant_operand(self, data, name):
        shape = self.get_shape(data)
        constant_shape = [[], shape[3:], shape[2:]][self.rng.integers(3)]
        values = self.rng.integers(-100, 128, constant_shape)
        constant = self.add_tensor(constant_shape, 0.005, -128, values)
        return self.add_unary(name, data, shape, constant, options_name=name.title(), gain=1)

    def add_residual(self, data):
        shape = self.get_shape(data)
        other = self.add_unary("RELU", data, shape, gain=0.8)
        return self.add_unary("ADD", data, shape, other, options_name="Add", gain=1.5)

    def add_slice(self, data, axis=None, start=None):
        shape, starts, steps = self.get_shape(data), [0] * 4, [1] * 4
        if axis is None:
            axis = self.rng.integers(1, 4)
            start, steps[axis] = self.rng.integers(shape[axis]) // 2, self.rng.integers(1, 3)
        starts[axis], shape[axis] = start, len(range(shape[axis])[start :: steps[axis]])
        operands = map(self.add_integers, (starts, [0] * 4, steps))
        options = {"options_name": "StridedSlice", "endMask": 15}
        return self.add_unary("STRIDED_SLICE", data, shape, *operands, **options)

    def add_concatenation(self, first, second, axis):
        shape = self.get_shape(first)
        shape[axis] += self.get_shape(second)[axis]
        options = {"options_name": "Concatenation", "axis": axis}
        return self.add_unary("CONCATENATION", first, shape, second, **options)

    def add_transposition(self, data):
        order = [0, *self.rng.permutation(3) + 1]
        shape = np.array(self.get_shape(data))[order]
        return self.add_unary("TRANSPOSE", data, shape, self.add_integers(order))

    def add_padding(self, data):
        widths = np.pad(self.rng.integers(0, 2, (2, 2)), ((1, 1), (0, 0)))
        shape = self.get_shape(data) + widths.sum(axis=1)
        return self.add_unary("PAD", data, shape, self.add_integers(widths))

    def add_history(self, data, length, initial_offset=0):
        """Prepend `length` earlier rows to `data`, through a variable."""
        shape, quantization = self.get_shape(data), self.get_quantization(data)
        shape[1], name = length, f"state{data}"
        main, self.graph = self.graph, self.initializer
        initial = np.full(shape, quantization[1] + initial_offset)
        operands = [self.add_handle(name), self.add_tensor(shape, *quantization, initial)]
        self.add_operator("ASSIGN_VARIABLE", operands, [])
        self.graph = main
        handle, state = self.add_handle(name), self.add_tensor(shape, *quantization)
        self.add_operator("READ_VARIABLE", [handle], [state])
        joined = self.add_concatenation(state, data, 1)
        self.add_operator("ASSIGN_VARIABLE", [handle, self.add_slice(joined, 1, -length)], [])
        return joined

    def add_handle(self, name):
        handle = self.add_tensor([], type_name="RESOURCE")
        return self.add_operator(
            "VAR_HANDLE", [], [handle], "VarHandle", sharedName=name, container=""
        )

    def add_sigmoid(self, data):
        output = self.add_tensor(self.get_shape(data), 1 / 256, -128)
        return self.add_operator("LOGISTIC", [data], [output])

    def save(self, path, output):
        self.graph.outputs, graphs = [output], [self.graph]
        if self.initializer.operators:
            self.add_operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
            self.graph.operators.insert(0, self.graph.operators.pop())
            graphs.append(self.initializer)
        codes = [
            create_table(
                schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127)
            )
            for code in self.codes
        ]
        model = create_table(
            schema.ModelT, version=3, operatorCodes=codes, subgraphs=graphs, buffers=self.buffers
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def create_interpreter(path):
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    return interpreter


def compute_reference_logits(path, inputs):
    """The tensor before any final softmax or sigmoid, for each of consecutive int8 `inputs`."""
    interpreter, model = (
        create_interpreter(path),
        schema.ModelT.InitFromPackedBuf(path.read_bytes()),
    )
    (details,), (graph, *_) = interpreter.get_input_details(), model.subgraphs
    index, outputs = graph.outputs[0], []
    for operator in graph.operators:
        code = model.operatorCodes[operator.opcodeIndex]
        final_codes = (schema.BuiltinOperator.SOFTMAX, schema.BuiltinOperator.LOGISTIC)
        if max(code.builtinCode, code.deprecatedBuiltinCode) in final_codes:
            index = operator.inputs[0]
    for values in inputs:
        interpreter.set_tensor(details["index"], values.reshape(details["shape"]).astype(np.int8))
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(index).ravel())
    return np.array(outputs)
