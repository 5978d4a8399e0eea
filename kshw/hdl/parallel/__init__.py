"""The parallel back end: dedicated logic for every operation."""
