import numpy as np
import pytest
from amaranth.sim import Simulator

from kshw.compiler.processor.banks import (
    estimate_memory_resources,
    select_memory_depth,
    split_into_banks,
)
from kshw.hdl.processor.banked_memory import BankedMemory


@pytest.mark.parametrize("words", [256, 768, 1792, 4096 + 1024 + 256, 8192 + 512])
def test_every_bank_is_loaded_written_and_read(words):
    expected = np.random.default_rng(0).integers(0, 1 << 16, words).tolist()
    ram = BankedMemory(words, 16, list(expected))

    async def run_testbench(ctx):
        for address in range(255, words, 256):
            expected[address] = address
            ctx.set(ram.write.addr, address)
            ctx.set(ram.write.data, address)
            ctx.set(ram.write.en, 1)
            await ctx.tick()
        ctx.set(ram.write.en, 0)
        for address in [*range(0, words, 256), *range(255, words, 256)]:
            for addr, en in (address, 1), (words - 1 - address, 0):
                ctx.set(ram.addr, addr)
                ctx.set(ram.en, en)
                await ctx.tick()
                assert ctx.get(ram.data) == expected[address]

    simulator = Simulator(ram)
    simulator.add_clock(1e-6)
    simulator.add_testbench(run_testbench)
    simulator.run()


def test_selected_depth_uses_the_minimum_block_ram():
    for words in range(0, 7000, 97):
        depth = select_memory_depth(words, 16)
        assert sum(split_into_banks(depth)) == depth >= words
        assert estimate_memory_resources(depth, 16).block_ram == max(-(-words // 256), 1)
