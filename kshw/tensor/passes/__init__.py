"""Passes from a tensor graph to the scalar graph and to KS expressions."""
