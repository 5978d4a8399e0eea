"""The integer reference of an int8 network."""

import math

import numpy as np
from numpy.typing import NDArray

from kshw.golden.layers import LayerEvaluator
from kshw.tensor.network import QuantizedNetwork
from kshw.tensor.operation import IntArray
from kshw.tensor.ops.window import Window

BLOCK_VALUES = 1 << 19
BLOCK_OPERANDS = 1 << 24
"""The limits on a layer's outputs and operands per block, which bound the memory."""
STREAM_TYPE: type[np.signedinteger] = np.int32
"""Unlike int64, it converts to floating point with SIMD instructions."""


class NetworkEvaluator:
    """A network in its reset state. Results do not depend on how a stream is split into blocks."""

    def __init__(self, network: QuantizedNetwork) -> None:
        self.network = network
        self._layers = {}
        for name, layer in network.layers.items():
            initial_value = layer.initial_value if isinstance(layer, Window) else 0
            inputs = [
                np.full(network.shapes[each], initial_value, STREAM_TYPE)
                for each in layer.input_names
            ]
            self._layers[name] = LayerEvaluator(layer, inputs)
        self._block_size = min(_count_block_frames(network, name) for name in network.layers)

    def push(self, frames: NDArray[np.integer]) -> IntArray:
        """Map updates of the input, `(updates, *input_shape)`, to `(steps, *output_shape)`."""
        network = self.network
        outputs = [np.empty((0, *network.shapes[network.output]), np.int64)]
        for start in range(0, len(frames), self._block_size):
            streams = {
                network.input: np.asarray(frames[start : start + self._block_size], STREAM_TYPE)
            }
            for name, layer in network.layers.items():
                streams[name] = self._layers[name].push([streams[x] for x in layer.input_names])
            outputs.append(streams[network.output])
        return np.concatenate(outputs)


def _count_block_frames(network: QuantizedNetwork, name: str) -> int:
    size = math.prod(network.shapes[name])
    step_count = min(BLOCK_VALUES // size, BLOCK_OPERANDS // (size * network.layers[name].fan_in))
    return max(step_count, 1) * network.periods[name]
