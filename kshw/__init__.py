"""Turns labelled sound into a tiny, exact FPGA classifier."""
