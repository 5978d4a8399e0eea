"""A fully connected layer."""

from dataclasses import dataclass, field
from typing import ClassVar

from kshw.tensor.ops.conv1d import Conv1d


@dataclass(frozen=True, eq=False)
class Dense(Conv1d):
    """A `Conv1d` with one tap. `weights` has shape `(outputs, inputs)`."""

    kind: ClassVar = "dense"
    weight_axes: ClassVar = ("outputs", "inputs")

    stride: int = field(default=1, init=False)
    dilation: int = field(default=1, init=False)
    groups: int = field(default=1, init=False)
