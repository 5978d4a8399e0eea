"""Readers for data set layouts and label formats. `source.read_source` is the entry point."""
