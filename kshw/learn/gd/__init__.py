"""Geometric distance in its filter form: classification by minimum angle to a template."""
