"""Compilation of a model to a processor program or a parallel circuit, with resource estimates."""
