"""The configuration of the system around the classifier: clock, microphone, UART and pins."""

from dataclasses import dataclass
from typing import Literal, get_args

from kshw.errors import InputError
from kshw.graph.frontend import FrontEnd
from kshw.graph.nodes import Graph
from kshw.spec.microphone_parts import MICROPHONE_PARTS, Mic

Serial = Literal["full", "results", "none"]
Outputs = Literal["none", "pulse", "latch"]

MIN_CLOCKS_PER_BIT = 4
BAUD_TOLERANCE = 0.01


@dataclass(frozen=True)
class ChipSpec:
    """`mic` is the microphone's interface, and `mic_part` optionally names the part.

    `serial` is "results" for a transmit-only UART. `startup_scale` scales the microphone's start-up
    delay, so that simulations can shorten it.
    """

    clock_hz: int = 12_000_000
    baud: int = 3_000_000
    mic: Mic = "i2s"
    serial: Serial = "full"
    outputs: Outputs = "none"
    startup_scale: float = 1.0
    mic_part: str | None = None

    def __post_init__(self) -> None:
        for name, choices in {"mic": Mic, "serial": Serial, "outputs": Outputs}.items():
            if getattr(self, name) not in get_args(choices):
                allowed = ", ".join(get_args(choices))
                raise InputError(f"{name} must be one of {allowed}, got {getattr(self, name)!r}")
        parts = [part.name for part in MICROPHONE_PARTS.values() if part.interface == self.mic]
        if self.mic_part not in (None, *parts):
            raise InputError(
                f"mic_part must be one of {parts} for {self.mic}, got {self.mic_part!r}"
            )
        if self.baud <= 0:
            raise InputError(f"baud must be positive, got {self.baud}")
        if self.mic == "none" and self.serial != "full":
            raise InputError(
                f"--mic none (audio by UART) requires --serial full, got {self.serial!r}"
            )
        baud_error = abs(self.clocks_per_bit * self.baud / self.clock_hz - 1)
        if self.clocks_per_bit < MIN_CLOCKS_PER_BIT or baud_error > BAUD_TOLERANCE:
            raise InputError(
                f"cannot generate {self.baud} baud from clock_hz {self.clock_hz}: their ratio must "
                f"be within {BAUD_TOLERANCE:.0%} of an integer, and at least {MIN_CLOCKS_PER_BIT}"
            )

    @property
    def clocks_per_bit(self) -> int:
        return round(self.clock_hz / self.baud)


def get_audio_frontend(graph: Graph) -> FrontEnd:
    """Return the graph's audio front end. Raises `InputError` if it has a vector input."""
    if not isinstance(graph.source, FrontEnd):
        raise InputError(
            "the model's input is precomputed vectors, but a chip's input is audio; "
            "use `kshw export` to generate a core"
        )
    return graph.source
