"""Winner-take-all selection and adaptation control."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from kshw.hdl.array.address_generator import make_row_layout
from kshw.spec.adaptive_array import ADAPTATION_STEPS, AdaptiveArrayConfig


class WinnerSelector(wiring.Component):
    """Tracks the nearest row, and opens an adaptation window when a novel class wins.

    `margin` is valid at `group_end`; `winner` and `adapt_enable` are valid at `step_end`.
    """

    def __init__(self, config: AdaptiveArrayConfig) -> None:
        self._config = config
        ports = dict.fromkeys(("clear", "row_end", "group_end", "step_end"), In(1))
        ports |= {
            "distance": In(range(config.max_distance + 1)),
            "row": In(make_row_layout(config)),
        }
        ports |= {
            "margin": Out(signed(config.margin_range.bits)),
            "winner": Out(make_row_layout(config)),
        }
        super().__init__(ports | {"adapt_enable": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, config, row = Module(), self._config, self.row
        group_distance, best_distance = Signal.like(self.distance), Signal.like(self.distance)
        background = Signal.like(self.distance, init=config.rejection_distance)
        nearest_index = Signal.like(row.index)
        m.d.comb += self.margin.eq(background - group_distance - config.threshold)

        with m.If(self.clear):
            m.d.sync += [
                best_distance.eq(config.rejection_distance),
                self.winner.group.eq(config.group_count),
            ]
        with m.If(self.row_end & ((row.index == 0) | (self.distance < group_distance))):
            m.d.sync += [group_distance.eq(self.distance), nearest_index.eq(row.index)]
        with m.If(self.group_end):
            is_new_best = group_distance < best_distance
            with m.If(is_new_best):
                m.d.sync += [
                    best_distance.eq(group_distance),
                    self.winner.eq(Cat(nearest_index, row.group)),
                ]
            if config.has_background:
                with m.If(row.group == 0):
                    m.d.sync += background.eq(Mux(is_new_best, group_distance, best_distance))
        if config.adapts:
            self._add_adaptation_control(m, group_distance, best_distance)
        return m

    def _add_adaptation_control(
        self, m: Module, group_distance: Signal, best_distance: Signal
    ) -> None:
        config, winner = self._config, self.winner
        recent_classes = [
            Signal.like(winner.group, init=config.group_count)
            for _ in range(config.recent_class_count)
        ]
        recent_distance = Signal(range(config.max_distance + config.novelty_margin + 1))
        last_adapted_row = Signal(make_row_layout(config), init={"group": config.group_count})
        steps_left = Signal(range(ADAPTATION_STEPS))

        is_recent = Cat(self.row.group == group for group in recent_classes).any()
        with m.If(self.clear):
            m.d.sync += recent_distance.eq(-1)
        with m.If(self.group_end & is_recent & (group_distance < recent_distance)):
            m.d.sync += recent_distance.eq(group_distance)

        has_winner = winner.group != config.group_count
        is_class = has_winner & (winner.group >= config.has_background)
        is_novel = is_class & (recent_distance >= best_distance + config.novelty_margin)
        window_start = is_novel & (recent_classes[-1] != config.group_count)
        m.d.comb += self.adapt_enable.eq(
            (window_start | steps_left.any()) & has_winner & (winner != last_adapted_row)
        )
        with m.If(self.step_end):
            with m.If(is_novel):
                m.d.sync += Cat(recent_classes).eq(Cat(winner.group, *recent_classes))
            with m.If(window_start):
                m.d.sync += steps_left.eq(ADAPTATION_STEPS - 1)
            with m.Elif(steps_left.any()):
                m.d.sync += steps_left.eq(steps_left - 1)
            with m.If(self.adapt_enable):
                m.d.sync += last_adapted_row.eq(winner)
