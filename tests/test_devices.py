"""What a CUDA card changes, as far as that can be shown without one."""

import pickle
import threading
from types import SimpleNamespace

import pytest
import torch

import plumbmap
from plumbmap.inference import cluster, scene
from plumbmap.inference.mapper import Mapper
from plumbmap.inference.precision import true_float32
from plumbmap.models.model import Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import open_for
from plumbmap.networks.sampling import Predictor
from plumbmap.settings import PredictSettings


def precision():
    return torch.backends.cudnn.conv.fp32_precision


@pytest.mark.parametrize(("float32", "expected"), [(True, "ieee"), (False, "tf32")])
def test_float32_turns_tf32_off_while_the_network_runs(radar, float32, expected, monkeypatch):
    seen = set()
    logits = Predictor.logits
    monkeypatch.setattr("plumbmap.inference.mapper.MIXED_ABOVE_PX", 0)
    monkeypatch.setattr(Predictor, "logits", lambda *arguments: seen.add(precision()) or logits(*arguments))
    plumbmap.predict(radar, "starter", float32=float32)
    assert seen == {expected} and precision() == "tf32"


def test_tf32_stays_off_until_the_last_thread_is_done():
    first = threading.Thread(target=true_float32.__enter__)
    first.start()
    first.join()
    with true_float32:
        true_float32.__exit__()  # the first leaves while the second works
        assert precision() == "ieee"
    assert precision() == "tf32"


@pytest.mark.skipif(torch.cuda.is_available(), reason="this process stands for a worker without a card")
def test_work_made_on_a_card_runs_on_a_worker_without_one(monkeypatch):
    network = Model.load(model_source("starter")).network
    predictor = Predictor(network, 1)
    with monkeypatch.context() as on_card:
        on_card.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        as_dask_would = pickle.dumps(predictor.logits)
        packed = cluster._packed(predictor.logits)
    with pytest.raises(RuntimeError, match="CUDA"):
        pickle.loads(as_dask_would)
    image = torch.rand(1, network.architecture.inputs, 32, 32)
    assert torch.equal(cluster._unpacked(packed)(image), predictor.logits(image))


def test_a_client_with_a_card_asks_no_card_of_its_workers(radar, tmp_path, monkeypatch):
    model = Model.load(model_source("starter"))
    settings = PredictSettings(device="cuda", scheduler="tcp://127.0.0.1:1", tile=128)
    mapper = Mapper.plan(open_for(radar, model.description, settings), model, settings)
    sent = []
    with monkeypatch.context() as client:
        client.setattr(torch.cuda, "is_available", lambda: True)
        client.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=80 * 2**30))
        client.setattr(scene, "run_blocks", lambda work, items, *_: sent.append((cluster._packed(work), items)))
        scene.map_scene(mapper, tmp_path / "tiles")
    ((packed, batches),) = sent
    (layers,) = cluster._unpacked(packed)(batches[0])
    assert layers["extent"].shape == (1, 128, 128)
