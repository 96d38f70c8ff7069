"""Rasters as named bands on one grid."""
