"""The models that come with the package."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from plumbmap.models.channels import Inputs
from plumbmap.models.model import Model

STARTER = Path(__file__).parent / "weights" / "water.safetensors"


def model_source(model: str | Path | Model) -> Path | Model:
    if isinstance(model, Model):
        return model
    path = STARTER if model == "starter" else Path(model)
    return path / "model.safetensors" if path.is_dir() else path


class FeatureModel(NamedTuple):
    """A packaged model that knows a kind of feature without any of the job's labels."""

    name: str
    feature: str
    dimension: int
    """1 for lines, 2 for polygons."""
    reads: str
    """The kind of band: "value" for a picture, or "elevation"."""
    pixel_size: tuple[float, float]
    """The scene is read with pixels in this range, in metres."""
    coarsest: float
    """On a scene with larger pixels than this, the model is not tried."""
    shape: str
    """What ``--shape auto`` means for such features."""

    def for_scene(self, inputs: Inputs, pixel_size: float | None) -> Model:
        """The model with a scene's own bands and scaling, and so without its camera's colours.

        A grey picture stands for all three colours. Further bands start with no weight, which adapting can change.
        """
        model = Model.load(STARTER.with_name(f"{self.name}.safetensors"))
        mixing = torch.zeros(model.description.inputs.channels, inputs.channels)
        mixing[-1, inputs.valid_channel] = 1
        for own, channel in enumerate(self._channels(inputs)):
            mixing[own, channel] = 1
        architecture = model.description.network.model_copy(update={"inputs": inputs.channels})
        first = model.network.layers()[0].conv
        kernels = first.weight.detach().unflatten(1, (len(mixing), -1))
        first.weight = nn.Parameter(torch.einsum("oicyx,ij->ojcyx", kernels, mixing).flatten(1, 2))
        first.in_channels = first.weight.shape[1]
        model.network.architecture = architecture
        changes = {"network": architecture, "inputs": inputs, "pixel_size": pixel_size and (pixel_size, pixel_size)}
        return Model(model.description.model_copy(update=changes), model.network)

    def _channels(self, inputs: Inputs) -> list[int]:
        """The scene's channel for each of the model's three."""
        bands = [band for band in inputs.bands if band.kind == self.reads]
        if self.reads == "elevation":
            return inputs.channels_of(bands[:1])
        named = {band.name: band for band in bands}
        if named.keys() >= set(COLOURS):
            bands = [named[colour] for colour in COLOURS]
        elif len(bands) < len(COLOURS):
            bands = bands[:1] * len(COLOURS)
        return [inputs.channels_of([band])[0] for band in bands[: len(COLOURS)]]


COLOURS = ("red", "green", "blue")
FEATURE_MODELS = (
    FeatureModel("road", "road", 1, "value", (0.75, 1.5), 3.0, "auto"),
    FeatureModel("road_terrain", "road", 1, "elevation", (1.0, 2.0), 3.0, "auto"),
    FeatureModel("building", "building", 2, "value", (0.29, 0.7), 1.5, "buildings"),
    FeatureModel("field", "field", 2, "value", (1.5, 10.0), 12.0, "free"),
)
