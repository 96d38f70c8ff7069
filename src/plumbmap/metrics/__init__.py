"""Scores of pixels, of reliability and of position."""
