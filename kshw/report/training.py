"""Terminal output during and after training."""

from typing import Self

from rich import progress
from rich.console import Console

from kshw.graph.frontend import FrontEnd
from kshw.learn import Progress
from kshw.learn.budget import count_model_bytes
from kshw.model import Model


class LiveProgress(Progress):
    """A progress bar on a terminal; otherwise one line per stage."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("", total=1)
        self._stage = ""

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.live.stop()

    def update(self, stage: str, done: float) -> None:
        # The first stage is not logged, so that an input error is the only line of output.
        if stage != self._stage and self._stage and not self._console.is_terminal:
            self._console.print(stage)
        self._stage = stage
        self._bar.update(self._task, description=stage, completed=done)

    def note(self, text: str) -> None:
        self._console.print(text)


def summarize_model(model: Model) -> str:
    """One line with the class count, size and input format of `model`."""
    class_count, source = len(model.classes), model.source
    input_format = f"frames of {source.size} values"
    if isinstance(source, FrontEnd):
        unit = "words" if model.events.span else "frames"
        input_format = f"{unit} at {source.sample_rate} Hz, FFT {source.fft_size}, hop {source.hop}"
    noun = "class" if class_count == 1 else "classes"
    return f"{class_count} {noun}, {count_model_bytes(model)} bytes, {input_format}"
