"""Streams on a DEM: lines that lie in the thalweg and run downhill."""
