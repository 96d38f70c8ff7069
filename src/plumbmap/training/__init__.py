"""Crops, losses, the one training loop, and calibration."""
