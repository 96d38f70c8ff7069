import os

# Two threads keep the threaded code under test. They must not spin while they wait, as other processes need the cores.
os.environ.setdefault("OMP_NUM_THREADS", "2")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from common import QUICK
from hypothesis import settings

import plumbmap
from plumbmap import synthetic

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

MOST_PROCESSES = 4


def pytest_xdist_auto_num_workers(config):
    """The whole suite is shared among the cores. Chosen tests start sooner in this process."""
    is_whole_suite = config.args_source is config.ArgsSource.TESTPATHS and not config.option.keyword
    return min(os.cpu_count(), MOST_PROCESSES) if is_whole_suite else 0


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def streams():
    return synthetic.streams(320, seed=1, error=3)


@pytest.fixture(scope="session")
def image(streams, folder):
    return streams.image.save(folder / "streams.tif")


@pytest.fixture(scope="session")
def refined(streams, image, folder):
    return plumbmap.refine(image, streams.labels, folder / "refined", **QUICK)


@pytest.fixture(scope="session")
def valley():
    return synthetic.flood(256, seed=2)


@pytest.fixture(scope="session")
def radar(valley, folder):
    return valley[0].save(folder / "S1A_IW_20240531T172005_scene.tif")


@pytest.fixture(scope="session")
def water(valley, folder):
    return valley[1].save(folder / "water.tif")


@pytest.fixture(scope="session")
def flooded(radar, folder):
    return plumbmap.flood(radar, folder / "flooded")
