import os

# Two threads keep the threaded code under test. They must not spin while they wait, as other processes need the cores.
os.environ.setdefault("OMP_NUM_THREADS", "2")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from functools import partial

import pytest
from common import QUICK
from filelock import FileLock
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
def made_once(tmp_path_factory, worker_id):
    """Gives the path of a file or folder that ``make`` writes in whichever of the processes asks first."""
    own = tmp_path_factory.getbasetemp()
    common = own if worker_id == "master" else own.parent

    def path_of(name, make):
        with FileLock(common / f"{name}.lock"):
            if not (common / name).exists():
                make(common / name)
        return common / name

    return path_of


@pytest.fixture(scope="session")
def image(streams, made_once):
    return made_once("streams.tif", streams.image.save)


@pytest.fixture(scope="session")
def refined(streams, image, made_once):
    return plumbmap.RefineResult.open(made_once("refined", partial(plumbmap.refine, image, streams.labels, **QUICK)))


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
