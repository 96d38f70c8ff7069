"""Stations, the displacement field, evidence, soft labels and bands."""
