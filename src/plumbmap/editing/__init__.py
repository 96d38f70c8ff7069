"""What follows a correction: decisions, neighbouring sheets and other layers. It needs no image and no network.

Lengths are in the pixels of a `Plane`, which are the run's working pixels.
"""
