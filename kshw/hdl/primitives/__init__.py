"""Instances of vendor primitives. All other hardware is portable."""
