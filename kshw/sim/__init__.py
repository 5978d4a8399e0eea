"""Simulator-side code: cocotb testbenches, peripheral models and the C++ driver."""
