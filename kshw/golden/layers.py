"""Streaming evaluation of tensor operations, a block of updates at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kshw.tensor.operation import IntArray, Operation


class LayerEvaluator:
    """One operation with its delay lines, in which every value starts as `initial_inputs`."""

    def __init__(self, operation: Operation, initial_inputs: Sequence[IntArray]) -> None:
        self._delays, self._stride = operation.delays, operation.time_stride
        self._evaluate_block = operation.create_block_function(initial_inputs)
        self._output_shape = operation.infer_shape([each.shape for each in initial_inputs])
        self._histories = [
            np.broadcast_to(each, (self._delays[-1], *each.shape)) for each in initial_inputs
        ]
        self._phase = 0

    def push(self, inputs: Sequence[IntArray]) -> IntArray:
        """Map one `(updates, *input_shape)` array per input to `(steps, *output_shape)`."""
        first_update = self._stride - 1 - self._phase
        step_count, self._phase = divmod(self._phase + len(inputs[0]), self._stride)
        history_length = self._delays[-1]
        if not history_length and self._stride == 1 and step_count:
            return self._evaluate_block([stream[:, None] for stream in inputs])
        if history_length:
            inputs = list(map(np.concatenate, zip(self._histories, inputs, strict=True)))
            self._histories = [stream[-history_length:] for stream in inputs]
        if not step_count:
            return np.empty((0, *self._output_shape), inputs[0].dtype)
        newest = [stream[history_length + first_update :] for stream in inputs]
        return self._evaluate_block([self._get_windows(each, step_count) for each in newest])

    def _get_windows(self, newest: IntArray, step_count: int) -> IntArray:
        """Return `(steps, delays, *shape)`. The delayed values precede `newest` in memory."""
        update_stride, *element_strides = newest.strides
        return as_strided(
            newest,
            (step_count, len(self._delays), *newest.shape[1:]),
            (update_stride * self._stride, -update_stride * self._delays.step, *element_strides),
            writeable=False,
        )
