"""Regions as small as a test can afford."""

from unittest import mock

from plumbmap.alignment import regions


def small_regions(load, sampled=None):
    return mock.patch.multiple(regions, WHOLE_LOAD=load, REGION_LOAD=load, SAMPLE_LOAD=sampled or load, SQUARE_LOAD=1)
