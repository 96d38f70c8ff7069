import os
import socket
import threading
from unittest import mock

import numpy as np
import pytest
import rioxarray
from common import QUICK
from distributed import Client, LocalCluster
from sizes import small_regions

import plumbmap
from plumbmap import notices
from plumbmap.inference.blocks import run_blocks
from plumbmap.io.tile_store import TileStore
from plumbmap.settings import ClusterSettings


@pytest.fixture(scope="module")
def cluster():
    # Dask sets OMP_NUM_THREADS in this process, which would change the rounding in later tests' subprocesses.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
    ):
        yield cluster


def test_evidence_and_regions_from_a_cluster_are_the_same(cluster, refined, streams, image):
    options = QUICK | {"rounds": 1, "model": refined.model}
    with small_regions(400):
        here = plumbmap.refine(image, streams.labels, **options)
        with mock.patch("plumbmap.refinement.regional.fitted", side_effect=AssertionError("not on a worker")):
            there = plumbmap.refine(image, streams.labels, scheduler=cluster.scheduler_address, **options)
    assert here.refined.geom_equals_exact(there.refined, 1e-3).all()


def test_a_killed_worker_changes_nothing(cluster, radar, monkeypatch):
    expected, write, first = plumbmap.predict(radar, "starter", tile=64), TileStore.write, threading.Event()

    def kill_and_write(*arguments):
        if not first.is_set():
            first.set()
            with Client(cluster, set_as_default=False) as client:
                holder = next(iter(client.has_what()))
            next(w for w in cluster.workers.values() if w.worker_address == holder).process.process._process.kill()
        write(*arguments)

    monkeypatch.setattr(TileStore, "write", kill_and_write)
    result = plumbmap.predict(radar, "starter", tile=64, scheduler=cluster.scheduler_address)
    assert first.is_set() and np.array_equal(result.probability, expected.probability)


def test_lazy_layers_compute_only_what_is_asked_for(radar, flooded, monkeypatch):
    lazy, calls = plumbmap.predict_lazy(rioxarray.open_rasterio(radar, chunks=100), tile=128), []
    predict = plumbmap.inference.mapper.Mapper.__call__
    monkeypatch.setattr(
        "plumbmap.inference.mapper.Mapper.__call__", lambda self, w: calls.append(w) or predict(self, w)
    )
    corner = lazy.probability[:100, 130:].values
    assert len(calls) == 1 and np.abs(corner.astype(int) - flooded.probability[:100, 130:]).max() <= 1
    assert lazy.rio.crs == "EPSG:32617" and lazy.rio.bounds() == (540_000, 3_947_440, 542_560, 3_950_000)


def test_a_warning_on_a_worker_reaches_the_run(cluster):
    settings = ClusterSettings(scheduler=cluster.scheduler_address)
    with notices.collecting() as warnings:
        run_blocks(notices.warn, ["50% is odd."], lambda *_: None, settings)
    assert warnings == ["50% is odd."]


def test_a_scheduler_that_dies_or_never_answers_loses_no_tile(radar, tmp_path, monkeypatch):
    written = []
    write = TileStore.write
    monkeypatch.setattr("plumbmap.inference.cluster.CONNECT_TIMEOUT_S", 1)
    options = {"tile": 64, "device": "cpu"}
    addresses = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **addresses) as doomed:

        def write_and_stop(store, window, layers):
            write(store, window, layers)
            written.append(window)
            if len(written) == 3:
                doomed.close()

        monkeypatch.setattr(TileStore, "write", write_and_stop)
        with pytest.raises(ConnectionError, match="stopped answering"):
            plumbmap.predict(radar, "starter", tmp_path, scheduler=doomed.scheduler_address, **options)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(plumbmap.InputError, match="Cannot reach"):
        plumbmap.predict(radar, "starter", tmp_path, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}", **options)
    assert 3 <= len(written) < 16
    plumbmap.predict(radar, "starter", tmp_path, **options)
    assert len(written) == len(set(written)) == 16
