"""The run-length segmenter, bit-exact with `kshw.golden.segmenter`."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.counters import has_reached
from kshw.hdl.memories import create_block_ram
from kshw.spec.segmenter import (
    GAP,
    MAX_GAP_COST,
    MAX_RUN_COST,
    MAX_STEP_COST,
    MIN_STEP_COST,
    RATIO_UNIT,
    SegmenterSpec,
)

CLASS_COST = data.StructLayout({"cost": range(MAX_RUN_COST + 1), "is_candidate": 1})


def make_symbol_layout(spec: SegmenterSpec) -> data.StructLayout:
    return data.StructLayout({"length": range(spec.max_run_steps + 1), "is_long": 1, "is_final": 1})


class Segmenter(wiring.Component):
    """Converts the event detector's results on `i` to one symbol per run on `o`.

    While `o` is valid, `class_cost` is the entry for the `class_number` of the previous cycle. The
    step that ends a run is accepted only after its symbol. A step takes three cycles per class,
    plus six. Two block RAMs hold the step's scaled margins and the run's accumulated costs.
    """

    def __init__(self, spec: SegmenterSpec, result: data.StructLayout) -> None:
        self._spec = spec
        super().__init__(
            {
                "i": In(stream.Signature(result)),
                "o": Out(stream.Signature(make_symbol_layout(spec))),
                "class_number": In(range(spec.class_count + 1)),
                "class_cost": Out(CLASS_COST),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, spec, result = Module(), self._spec, self.i.payload
        label = Signal.like(self.class_number)
        m.d.comb += label.eq(Mux(_is_member(result.winner, spec.used_classes), result.winner, GAP))
        index = Signal(len(label), init=1)

        # Address 0 is the gap's. It is never written, and stays zero.
        scaled_margin = result.margin.shift_right(spec.shift)
        m.submodules.margins = margins = create_block_ram(
            scaled_margin.shape(), spec.class_count + 1
        )
        margin_write, margin_read = margins.write_port(), margins.read_port()
        m.submodules.sums = sums = create_block_ram(CLASS_COST, spec.class_count + 1)
        sum_write, sum_read = sums.write_port(), sums.read_port()
        m.d.comb += [
            margin_write.addr.eq(index),
            margin_write.data.eq(scaled_margin),
            margin_read.addr.eq(index),
            sum_write.addr.eq(index),
            sum_read.addr.eq(Mux(self.o.valid, self.class_number, index)),
            self.class_cost.eq(sum_read.data),
        ]

        run_class, length = Signal.like(label), Signal(range(spec.max_run_steps + 1))
        is_sound, is_truncated = run_class != GAP, Signal()
        in_utterance, can_start_phrase = Signal(), Signal()
        is_stable = self._debounce_label(m, label)
        is_new_run = is_stable & (label != run_class)
        is_final = Mux(
            is_sound, has_reached(length, spec.max_run_steps), has_reached(length, spec.pause_steps)
        )
        self._track_mean_duration(m, length, is_sound, in_utterance)
        m.d.comb += [self.o.payload.length.eq(length), self.o.payload.is_final.eq(is_final)]

        best = Signal(len(scaled_margin) - 1, reset_less=True)
        cost = Mux(
            index == label, 0, _clip_step_cost((best - margin_read.data)[: len(scaled_margin)])
        )
        m.d.comb += sum_write.data.eq(
            _accumulate_cost(sum_read.data, cost, length == 0, index == GAP, is_sound)
        )

        with m.FSM():
            with m.State("store"), m.If(self.i.valid):
                m.d.comb += [margin_write.en.eq(1), self.i.ready.eq(~result.last)]
                m.d.sync += index.eq(Mux(result.last, result.winner, index + 1))
                with m.If(result.last):
                    m.next = "read_best"
            with m.State("read_best"):
                m.d.sync += index.eq(0)
                m.next = "detect_end"
            with m.State("detect_end"):
                m.d.sync += best.eq(margin_read.data)
                m.next = "update_run"
                with m.If(
                    (is_new_run | is_final) & ~is_truncated & (in_utterance | can_start_phrase)
                ):
                    m.next = "emit"
            with m.State("emit"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.d.sync += in_utterance.eq(~is_final)
                    m.next = "update_run"
            with m.State("update_run"):
                with m.If(is_new_run):
                    m.d.sync += [run_class.eq(label), length.eq(0), is_truncated.eq(0)]
                m.next = "finish"
                with m.If(is_new_run | (label == run_class)):
                    m.d.sync += can_start_phrase.eq(0)
                    m.next = "read"
            with m.State("read"):
                m.next = "accumulate"
            with m.State("accumulate"):
                m.d.comb += sum_write.en.eq(1)
                m.d.sync += index.eq(index + 1)
                with m.If(sum_write.data.is_candidate & _is_member(index, spec.initial_classes)):
                    m.d.sync += can_start_phrase.eq(1)
                m.next = "read"
                with m.If(has_reached(index, spec.class_count)):
                    m.next = "finish"
            with m.State("finish"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += index.eq(1)
                with m.If(is_final):
                    m.d.sync += is_truncated.eq(1)
                with m.Else():
                    m.d.sync += length.eq(length + 1)
                m.next = "store"
        return m

    def _debounce_label(self, m: Module, label: Signal) -> Value:
        """Whether this step's label has lasted `min_run_steps`."""
        if not (required_steps := self._spec.min_run_steps - 1):
            return Const(1)
        previous, label_steps = Signal.like(label), Signal(range(required_steps + 1))
        is_stable = has_reached(label_steps, required_steps)
        with m.If(self.i.ready & self.i.payload.last):
            m.d.sync += previous.eq(label)
            with m.If(label != previous):
                m.d.sync += label_steps.eq(1)
            with m.Elif(~is_stable):
                m.d.sync += label_steps.eq(label_steps + 1)
        return is_stable & (label == previous)

    def _track_mean_duration(
        self, m: Module, length: Signal, is_sound: Value, in_utterance: Value
    ) -> None:
        spec = self._spec
        mean_steps = Signal(range(spec.max_run_steps + 1), init=spec.initial_mean_steps)
        # Shifts and adds, so that synthesis infers no DSP.
        shifts = (bit for bit in range(spec.long_ratio.bit_length()) if spec.long_ratio >> bit & 1)
        limit = Value.cast(sum(mean_steps << bit for bit in shifts))
        m.d.comb += self.o.payload.is_long.eq(length > limit >> RATIO_UNIT.bit_length() - 1)
        with m.If(self.o.valid & self.o.ready & is_sound):
            m.d.sync += mean_steps.eq(Mux(in_utterance, (mean_steps + length) >> 1, length))


def _is_member(class_number: Value, class_numbers: tuple[int, ...]) -> Value:
    return Const(sum(1 << member for member in class_numbers), 1 << len(class_number)).bit_select(
        class_number, 1
    )


def _clip_step_cost(distance: Value) -> Value:
    bits = MAX_STEP_COST.bit_length()
    capped = Cat(distance, Const(0, bits))[:bits] | distance[bits:].any().replicate(bits)
    return Mux(capped >> MIN_STEP_COST.bit_length() - 1, capped, MIN_STEP_COST)


def _accumulate_cost(
    old: data.View, cost: Value, is_new: Value, is_gap: Value, is_sound: Value
) -> Value:
    """The saturating sum `old + cost`. Both limits are one less than a power of two."""
    gap_bits = MAX_GAP_COST.bit_length()
    total = Mux(is_new, 0, old.cost) + cost
    saturates = total[gap_bits + 1] | total[gap_bits] & is_gap
    is_candidate = (old.is_candidate | is_new) & (cost != MAX_STEP_COST) & is_sound
    return Cat(
        total[:gap_bits] | saturates.replicate(gap_bits),
        total[gap_bits:].any() & ~is_gap,
        is_candidate,
    )
