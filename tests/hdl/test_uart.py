"""Each UART direction against the host's encoder and an independent line model."""

import numpy as np
import pytest
from amaranth.sim import Simulator

from kshw.flow.live.protocol import encode_packet
from kshw.hdl.chip.uart import WordReceiver, WordTransmitter
from kshw.spec.protocol import Reply, Request, count_word_bytes


def encode_8n1(content):
    return [bit for byte in content for bit in (0, *(byte >> k & 1 for k in range(8)), 1)]


def run_simulation(dut, testbench):
    simulator = Simulator(dut)
    simulator.add_clock(1e-6)
    simulator.add_testbench(testbench)
    simulator.run()


@pytest.mark.parametrize(("clocks_per_bit", "value_bits"), [(4, 16), (5, 22), (27, 21)])
def test_transmitter_matches_host_encoder(clocks_per_bit, value_bits):
    limit = 1 << value_bits - 1
    words = [(Reply.MARGIN, -limit), (Reply.MARGIN, limit - 1), (Reply.SAMPLE, -2)]
    length = count_word_bytes(value_bits)
    dut, line = WordTransmitter(clocks_per_bit, value_bits), []

    async def run_testbench(ctx):
        for word in [*words, (Reply.CHECK, 0), words[0], (Reply.CHECK, 0), None, None]:
            ctx.set(dut.i.valid, bool(word))
            ctx.set(dut.i.payload, dict(zip(("tag", "value"), word or (0, 0), strict=True)))
            async for _, _, ready, tx in ctx.tick().sample(dut.i.ready, dut.tx):
                line.append(tx)
                if ready:
                    break

    run_simulation(dut, run_testbench)
    sent = encode_packet(words, length=length) + encode_packet(words[:1], length=length)
    expected = np.repeat(encode_8n1(sent), clocks_per_bit).tolist()
    start = line.index(0)
    assert line[start:] == expected + [1] * (len(line) - start - len(expected))


@pytest.mark.parametrize(
    ("clocks_per_bit", "baud_ratio"), [(4, 0.98), (4, 1.02), (25, 0.97), (25, 1.03)]
)
def test_receiver_tolerates_baud_rate_error(clocks_per_bit, baud_ratio):
    words = [(Request.SAMPLE, -32768), (Request.PROGRAM, 0x5A5A)]
    packet = encode_packet(words, spacing=5)
    bits = np.array([1, *encode_8n1(packet + packet[1:] + packet), 1])
    line = bits[np.arange(0, len(bits) - 1, baud_ratio / clocks_per_bit).astype(int)]
    dut, received, crc_results = WordReceiver(clocks_per_bit), [], []

    async def run_testbench(ctx):
        for level in line.tolist():
            ctx.set(dut.rx, level)
            await ctx.tick()
            if ctx.get(dut.o.strobe):
                word = ctx.get(dut.o.data)
                received.append((word.tag, word.value))
                if word.tag == Request.CHECK:
                    crc_results.append(ctx.get(dut.crc_ok))

    run_simulation(dut, run_testbench)
    assert received[:2] == received[-3:-1] == words
    assert crc_results[0] == crc_results[-1] == 1 and 0 in crc_results
