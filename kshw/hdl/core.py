"""The classifier core: front end, back end, adaptive array, event detector and decoder."""

from amaranth.hdl import Module
from amaranth.lib import wiring

from kshw.compiler.compiled import CompiledModel
from kshw.compiler.driver import compile_model
from kshw.graph.frontend import FrontEnd
from kshw.hdl.array.adaptive_array import AdaptiveArray
from kshw.hdl.backend import make_backend
from kshw.hdl.decision import EventDetector, MarginOffset
from kshw.hdl.decoder import PhraseDecoder
from kshw.hdl.frontend import Analyser
from kshw.model import Model
from kshw.spec.detector import MAX_HOLD_STEPS
from kshw.spec.family import FamilyLike, get_family


class CompiledCore(wiring.Component):
    """From samples, or the elements of a model's input vectors, on `i` to results on `o`.

    `o` carries one margin per class and step (see `decision.make_result_layout`) and, with an
    automaton, reports (see `decoder.make_output_layout`). `reported` is the class of the
    current event. All are bit-exact with `kshw.golden.chip.GoldenChip`.

    With `compiled.processor_config`, the core is loadable: during reset, `load` writes a program
    of up to `compiled.class_capacity` classes, and `hold` is its refractory period in steps.
    With int8 layers, `load_weights` writes the weight memory, also during reset.
    An `adjustable` core has `hold` too, and adds `offset` to every margin before the decision.
    """

    def __init__(self, compiled: CompiledModel, adjustable: bool = False) -> None:
        model, family, source = compiled.model, compiled.family, compiled.model.source
        is_loadable = bool(compiled.processor_config)
        self._frontend = Analyser(source, family) if isinstance(source, FrontEnd) else None
        self._backend = make_backend(compiled)
        self._array = model.array and AdaptiveArray(model.array, len(self._backend.o.payload.data))
        margin_source = self._array or self._backend
        self._offset = MarginOffset(len(margin_source.o.payload.data)) if adjustable else None
        margin_bits = len((self._offset or margin_source).o.payload.data)
        max_hold = MAX_HOLD_STEPS if is_loadable or adjustable else 0
        self._detector = EventDetector(
            margin_bits, compiled.class_capacity, model.hold_steps, family, max_hold
        )
        result = self._detector.o.payload.shape()
        self._decoder = model.automaton and PhraseDecoder(model.automaton, result)

        first_stage = self._frontend or self._backend
        ports = {"i": first_stage.signature.members["i"]}
        ports["o"] = (self._decoder or self._detector).signature.members["o"]
        ports["reported"] = self._detector.signature.members["reported"]
        if is_loadable:
            ports["load"] = self._backend.signature.members["load"]
        if "load_weights" in self._backend.signature.members:
            ports["load_weights"] = self._backend.signature.members["load_weights"]
        if is_loadable or adjustable:
            ports["hold"] = self._detector.signature.members["hold"]
        if self._offset:
            ports["offset"] = self._offset.signature.members["offset"]
        super().__init__(ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stages = {
            "frontend": self._frontend,
            "backend": self._backend,
            "array": self._array,
            "offset": self._offset,
            "detector": self._detector,
            "decoder": self._decoder,
        }
        upstream = wiring.flipped(self.i)
        for name, stage in stages.items():
            if stage:
                m.submodules[name] = stage
                wiring.connect(m, upstream, stage.i)
                upstream = stage.o
        wiring.connect(m, upstream, wiring.flipped(self.o))
        m.d.comb += self.reported.eq(self._detector.reported)
        for name in ("load", "load_weights"):
            if name in self.signature.members:
                wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(self._backend, name))
        if "hold" in self.signature.members:
            m.d.comb += self._detector.hold.eq(self.hold)
        if self._offset:
            m.d.comb += self._offset.offset.eq(self.offset)
        return m


class Core(CompiledCore):
    """Compiles `model` for the back end `arch` ("auto", "parallel" or "folded") on `family`.

    The ports are those of `CompiledCore`.
    """

    def __init__(self, model: Model, arch: str, family: FamilyLike = None) -> None:
        super().__init__(compile_model(model, arch, get_family(family)))
