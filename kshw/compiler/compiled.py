"""The compiler's results, which hardware components, estimates and reports read."""

from dataclasses import dataclass, replace
from functools import cached_property

from kshw.compiler.network.configuration import NetworkProgram
from kshw.compiler.parallel.schedule import MulticycleSchedule
from kshw.compiler.processor.program import ProcessorConfig, Program
from kshw.compiler.resources.array import estimate_array_resources
from kshw.compiler.resources.frontend import estimate_frontend_resources
from kshw.compiler.resources.parallel import estimate_parallel_resources
from kshw.compiler.resources.processor import estimate_processor_resources
from kshw.graph.frontend import FrontEnd
from kshw.model import Model
from kshw.spec.chip import ChipSpec
from kshw.spec.detector import get_class_capacity
from kshw.spec.family import Family
from kshw.spec.resources import ResourceEstimate


@dataclass(frozen=True)
class CompiledModel:
    """`model` compiled for `family`: a processor program, or the schedule of a parallel circuit.

    With a `processor_config` the core is loadable, and its processor has that configuration.
    Otherwise a processor has the smallest one that runs the program. `min_class_capacity` sizes the
    event detector for another model's classes.
    """

    model: Model
    family: Family
    backend: Program | MulticycleSchedule
    processor_config: ProcessorConfig | None = None
    min_class_capacity: int = 0

    @property
    def arch(self) -> str:
        return "folded" if isinstance(self.backend, Program) else "parallel"

    @property
    def program(self) -> Program:
        """Only a folded back end has a program."""
        assert isinstance(self.backend, Program)
        return self.backend

    @property
    def class_capacity(self) -> int:
        class_count = max(len(self.model.classes), self.min_class_capacity)
        return get_class_capacity(class_count, loadable=bool(self.processor_config))

    @property
    def model_bytes(self) -> int:
        """The size of the program, weights and tables, the array's included."""
        array = self.model.array
        return self.program.model_bytes + (array.model_bytes if array else 0)

    @property
    def state_bytes(self) -> int:
        """The size of the delay lines and other working memory, the array's included."""
        array = self.model.array
        return self.program.state_bytes + (array.state_bytes if array else 0)

    @property
    def mean_backend_cycles(self) -> float:
        """The back end's busy cycles per frame, averaged over a step."""
        backend = self.backend
        return backend.mean_cycles if isinstance(backend, Program) else backend.cycles

    @property
    def network(self) -> NetworkProgram | None:
        """The program of the network unit, if the model has int8 layers."""
        return self.backend.network if isinstance(self.backend, Program) else None

    @property
    def loads_weights(self) -> bool:
        """Whether the weight memory has no initial contents, and must be loaded at power-up."""
        return self.arch == "folded" and self.program.config.loads_weights(self.family)

    @property
    def cycles_per_inference(self) -> int:
        """The cycles of the int8 layers or, without any, the back end's busy cycles per step."""
        if self.network:
            return self.network.cycles
        return round(self.mean_backend_cycles * self.model.graph.period)

    @cached_property
    def backend_resources(self) -> ResourceEstimate:
        """The back end alone. `cycles` is for the worst-case frame."""
        if not isinstance(self.backend, Program):
            return estimate_parallel_resources(self.backend, self.family)
        config = self.processor_config or self.backend.config
        return replace(
            estimate_processor_resources(config, self.family), cycles=self.backend.cycles
        )

    @cached_property
    def resources(self) -> ResourceEstimate:
        """The front end, the back end and the array. `cycles` is for the worst-case frame."""
        model, total = self.model, self.backend_resources
        if isinstance(model.source, FrontEnd):
            total += estimate_frontend_resources(model.source, self.family)
        if model.array:
            total += estimate_array_resources(model.array, self.family)
        return total


@dataclass(frozen=True)
class CompiledChip:
    """A core with the peripherals of `spec`.

    `resources` is the whole chip's estimate, with the cycles of the worst-case frame.
    `utilization` is the mean of busy cycles / available cycles.
    """

    core: CompiledModel
    spec: ChipSpec
    resources: ResourceEstimate
    utilization: float
    meets_real_time: bool
