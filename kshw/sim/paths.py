"""The location of the Verilog and C++ sources in this package."""

from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).parent
