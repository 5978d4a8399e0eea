"""Compilation of an int8 network to the contents of the weight memory."""

from collections.abc import Sequence

from kshw.compiler.network.assembler import Assembler, Kernel
from kshw.compiler.network.configuration import (
    BLOCK_DEPTH,
    MAX_ACTIVATION_BYTES,
    NetworkConfig,
    NetworkProgram,
    count_row_words,
    round_up,
)
from kshw.compiler.network.lowering import NetworkLowering
from kshw.errors import InputError
from kshw.tensor.network import QuantizedNetwork


def compile_network(
    network: QuantizedNetwork, lanes: int, period: int, has_wide_input: bool
) -> NetworkProgram:
    """Compile `network` for `lanes` lanes and one inference every `period` frames.

    For each inference, the program receives `network.time_stride` updates, oldest first, and sends
    the output. See `NetworkLowering` for `has_wide_input`.
    """
    lowering = NetworkLowering(network, has_wide_input, lanes)
    allocator, assembler = lowering.allocator, Assembler(lanes)
    accesses = [(kernel.inputs, kernel.outputs) for kernel in lowering.kernels]
    size = allocator.allocate_buffers([[lowering.features], *accesses, [lowering.results]])
    if size > MAX_ACTIVATION_BYTES:
        raise InputError(
            f"the int8 layers need {size} bytes of activations; the limit is {MAX_ACTIVATION_BYTES}"
        )

    def emit_kernels(kernels: Sequence[Kernel]) -> None:
        for kernel in kernels:
            inputs, outputs = map(allocator.get_addresses, (kernel.inputs, kernel.outputs))
            assembler.emit_kernel(kernel._replace(inputs=inputs, outputs=outputs))

    fills = {
        buffer.base: lowering.create_fill(buffer.elements, buffer.fill_value)
        for buffer in allocator.buffers
        if buffer.fill_value is not None
    }
    emit_kernels(list(fills.values()))
    first_row, start_cycles = assembler.row_count, assembler.cycles
    pointers = assembler.read_pointer, assembler.write_pointer
    assembler.emit_transfers(allocator.get_addresses(lowering.features).ravel(), sends=False)
    emit_kernels(lowering.kernels)
    assembler.emit_transfers(allocator.get_addresses(lowering.results).ravel(), sends=True)
    emit_kernels(lowering.shifts)
    assembler.move_pointers(*pointers)
    assembler.emit_jump(first_row)
    weight_words = round_up(assembler.row_count, BLOCK_DEPTH) * count_row_words(lanes)
    config = NetworkConfig(lanes, weight_words, round_up(size, BLOCK_DEPTH))
    return NetworkProgram(tuple(assembler.words), config, assembler.cycles - start_cycles, period)
