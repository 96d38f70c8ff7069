"""Model files of format 2. The sample has random weights, and is never regenerated."""

import json
from pathlib import Path

import numpy as np

import plumbmap
from plumbmap import Model, synthetic

FORMATS = Path(__file__).parent / "formats"


def test_a_format_2_model_still_predicts_the_same():
    scene = synthetic.flood(64)[0]
    image = (scene.values + 3, scene.transform, "EPSG:32633")
    result = plumbmap.predict(image, FORMATS / "2" / "model.safetensors", band_names=("VV", "VH"))
    assert np.abs(result.probability.astype(int) - np.load(FORMATS / "2" / "probability.npy")).max() <= 1


def test_a_model_is_written_in_the_oldest_format_that_holds_it():
    old = Model.load(FORMATS / "1" / "refine").description
    residual = old.model_copy(update={"network": old.network.model_copy(update={"name": "residual"})})
    written = [json.loads(each.to_json()) for each in (old, residual, old.model_copy(update={"levelled": True}))]
    assert [each["format"] for each in written] == [1, 2, 2] and "levelled" not in written[0]
