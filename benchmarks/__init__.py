"""The benchmarks that measure the figures of docs/results.md."""
