"""Metrics of a model on labelled data: event matching, scoring and confidence intervals."""
