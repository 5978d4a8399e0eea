"""The streaming front end: samples in, frames of log magnitudes out."""

from kshw.hdl.frontend.analyser import Analyser

__all__ = ["Analyser"]
