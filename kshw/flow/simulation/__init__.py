"""Hardware simulation: cocotb on Icarus for verification, and compiled C++ for recordings."""
