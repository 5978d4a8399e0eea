"""The FFT's controller: all addresses and control signals, derived from one counter.

A frame is a pass that loads it, the passes of butterflies, and a pass that unloads the bins.
A *task* is four steps of a pass: four samples, one butterfly or one bin. Three tasks are in flight
at a time, and passes follow each other with no gap. For a butterfly that is issued at step 0:

    step        0     1     2     3     4     5     6     7     8     9
    task        issued------------------
                            summing-----------------
                                                    storing-----------------
    address b   re    im    re    im
    twiddle     cos   sin   sin   cos
    address a               re    re    im    im
    add                           a+bw  +bw   a-bw  +bw
    total                                     re          im
    write                                           sum   diff  sum   diff

The geometry is constant. Butterfly j reads entry j of RAMs A and B, and writes entries 2j and
2j + 1 of the two taken together, in their other bank.
"""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from kshw.graph.frontend.fft import count_butterfly_passes


class Schedule(wiring.Component):
    """Advances by one step on each cycle with `step`, through one frame. A reset starts the next.

    `operand_lead_steps` is the multiplier's operand latency: 2 as drawn above, or 0 to address b
    and the twiddle two steps later.
    """

    def __init__(self, size: int, operand_lead_steps: int) -> None:
        self._size, self._operand_lead_steps = size, operand_lead_steps
        # Passes are numbered modulo 4. The one that unloads is twice as long, and starts at 0.
        self._first_pass = -(1 + count_butterfly_passes(size)) % 4
        super().__init__(
            {
                "step": In(1),
                "loading": Out(1, init=1),
                "a_address": Out(range(size)),
                "b_address": Out(range(size)),
                "twiddle_address": Out(range(size // 2)),
                # The addend is a, or the total so far, or zero if neither.
                "add_a": Out(1),
                "add_total": Out(1),
                "subtract": Out(1),
                "conjugate": Out(1),
                "keep_sum": Out(1),
                "write": Out(1),
                "write_b": Out(1),
                "write_address": Out(range(size)),
                # The last two steps in which the previous pass is still writing.
                "count_scale": Out(1),
                "rescale": Out(1),
                "total_is_output": Out(1),
                "last": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        phase, issued = self._add_issue_stage(m)
        first_task = {"loading": 1, "bank": self._first_pass & 1}
        summing = Signal(issued.shape(), init=first_task)
        storing = Signal(issued.shape(), init=first_task)
        with m.If(self.step & (phase == 1)):
            m.d.sync += [summing.eq(issued), storing.eq(summing)]

        delayed_phase = phase ^ 2
        # During unloading this holds for DC and Nyquist, and for no other bin in B.
        is_dc_or_nyquist = issued.nyquist | ~storing.unloading
        self._add_fetch_stage(
            m,
            *((issued, phase) if self._operand_lead_steps else (summing, delayed_phase)),
            is_dc_or_nyquist,
        )
        m.d.comb += [
            self.a_address.eq(Cat(delayed_phase[1], summing.entry, summing.bank)),
            self.add_a.eq(phase[0] & ~summing.loading & ~summing.bin_in_b),
            self.add_total.eq(~phase[0] & ~summing.loading),
            # Nyquist is a difference. The bin before it subtracts a zero product too.
            self.subtract.eq((phase == 1) | (phase == 0) & issued.nyquist),
            self.conjugate.eq(phase[1] & ~summing.loading),
            self.keep_sum.eq(phase[0] & ~summing.loading),
            self.count_scale.eq((phase == 0) & (summing.bank != storing.bank)),
            self.rescale.eq((phase == 1) & (summing.bank != storing.bank)),
            # Nyquist's imaginary part is output while the next task is issued.
            self.last.eq(issued.nyquist & ~issued.bin_in_b & phase[1]),
        ]
        with m.If(self.step):
            unloading = Mux(phase[1], storing.unloading, summing.unloading)
            m.d.sync += self.total_is_output.eq(unloading & ~phase[0])
        self._add_store_stage(m, phase, summing, storing)
        return m

    def _add_issue_stage(self, m: Module) -> tuple[Value, data.View]:
        """The step within a task, and the task that the counter points at."""
        size, pass_count = self._size, count_butterfly_passes(self._size)
        pass_bits = pass_count + 1
        counter = Signal(pass_bits + 2, init=self._first_pass * size)
        phase, j, bank = counter[:2], counter[2:pass_bits], counter[pass_bits]
        passes_done = Signal(pass_count)
        unloading = passes_done[-1]
        with m.If(self.step):
            m.d.sync += counter.eq(counter + 1)
            with m.If(counter[:pass_bits].all()):
                m.d.sync += [self.loading.eq(0), passes_done.eq(Cat(~self.loading, passes_done))]

        task = Signal(_make_task_layout(len(j)))
        k = counter[2 : pass_bits + 1]
        block = j & passes_done[:-1]
        m.d.comb += [
            task.loading.eq(self.loading),
            task.unloading.eq(unloading),
            task.bank.eq(bank & ~unloading),
            task.entry.eq(Mux(unloading, _convert_bin_to_block(k)[:-1], j)),
            task.block.eq(Mux(unloading, 0, block)),
            task.repack.eq((block == 0) & ~task.final & ~self.loading),
            task.final.eq(passes_done[-2]),
            task.bin_in_b.eq(unloading & ~k[0]),
            task.nyquist.eq(unloading & counter[-1]),
        ]
        return phase, task

    def _add_fetch_stage(
        self, m: Module, task: data.View, phase: Value, is_dc_or_nyquist: Value
    ) -> None:
        """Address the multiplier's operands.

        Bins are output through the multiplier too, with block 0's twiddle: cosine 1 and sine 0.
        A bin in A is a + 0 b, and one in B is 0 + 1 b. DC and Nyquist are the sum and the
        difference of the two parts of block 0.
        """
        bin_in_a = task.unloading & ~task.bin_in_b
        sine = bin_in_a | Mux(task.bin_in_b & is_dc_or_nyquist, phase[1], phase.xor())
        m.d.comb += [
            self.b_address.eq(Cat(phase[0], task.entry, task.bank)),
            self.twiddle_address.eq(Cat(sine, task.block)),
        ]

    def _add_store_stage(
        self, m: Module, phase: Value, summing: data.View, storing: data.View
    ) -> None:
        """Address the writes. A sample is written three steps after its transfer."""
        part, odd = Signal(reset_less=True), Signal(reset_less=True)
        entry = Signal.like(summing.entry, reset_less=True)
        with m.If(self.step):
            with m.If(summing.loading):
                # The four quarters of a frame go to the two parts of A, then to those of B.
                n = Cat(phase ^ 2, summing.entry)
                m.d.sync += [Cat(odd, entry).eq(Cat(n[:-2], n[-1])), part.eq(n[-2])]
                m.d.sync += self.write.eq(self.write | phase[1])
            with m.Else():
                m.d.sync += Cat(odd, part).eq(phase - 1)
                m.d.sync += self.write.eq(~storing.loading | (phase == 1))
                with m.If(phase == 1):
                    m.d.sync += entry.eq(summing.entry)

        # The real block's sums are packed as the input is. The final pass swaps A and B instead,
        # so that block 0 ends where the multiplier can read both its parts.
        repack = storing.repack & ~odd
        m.d.comb += [
            self.write_b.eq(Mux(repack, part, entry[-1] ^ storing.final)),
            self.write_address.eq(
                Cat(Mux(repack, entry[-1], part), odd, entry[:-1], ~storing.bank)
            ),
        ]


def _make_task_layout(index_bits: int) -> data.StructLayout:
    return data.StructLayout(
        {
            "loading": 1,
            "unloading": 1,
            # Operand address and twiddle index.
            "bank": 1,
            "entry": index_bits,
            "block": index_bits,
            # A butterfly of the real block, or of the final pass.
            "repack": 1,
            "final": 1,
            # A bin in RAM B; a bin index of N/2 or more, of which only N/2 is output.
            "bin_in_b": 1,
            "nyquist": 1,
        }
    )


def _convert_bin_to_block(k: Value) -> Value:
    """The inverse of `compute_block_bins`: Gray-code k above its lowest 1, then bit-reverse."""
    above = k >> 1
    return Cat(k[i] ^ (above[i] & k[:i].any()) for i in reversed(range(len(k))))
