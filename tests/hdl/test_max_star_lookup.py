import pytest
from amaranth.sim import Simulator

from kshw.graph.max_star import fit_max_star_curve
from kshw.hdl.max_star_lookup import MaxStarLookup


@pytest.mark.parametrize(("alpha", "index_bits"), [(0.04, 9), (0.04, 4), (0.004, 12), (0.004, 2)])
def test_correction_matches_curve_at_every_index(alpha, index_bits):
    curve = fit_max_star_curve(alpha, count=8, spread=1000)
    correction = MaxStarLookup(curve, index_bits)
    indices = range(1 << index_bits)
    values = []

    async def sweep_indices(ctx):
        for index in [*indices, *[0] * (correction.latency - 1)]:
            ctx.set(correction.index, index)
            await ctx.tick()
            values.append(ctx.get(correction.value))

    simulator = Simulator(correction)
    simulator.add_clock(1e-6)
    simulator.add_testbench(sweep_indices)
    simulator.run()
    assert values[correction.latency - 1 :] == [curve(index) for index in indices]
