"""Importers of other tools' networks and front ends. The entry point is `pipeline.import_model`."""
