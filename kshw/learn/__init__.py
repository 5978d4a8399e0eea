"""Training of models on labelled audio."""

from kshw.learn.settings import Progress, Settings
from kshw.learn.training import METHODS, Interrupted, train

__all__ = ["METHODS", "Interrupted", "Progress", "Settings", "train"]
