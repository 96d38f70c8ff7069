"""A trained model and its file: safetensors weights, with a versioned JSON description in the metadata."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import safetensors
import safetensors.torch
import torch
from pydantic import Field, ValidationError, model_validator

from plumbmap.errors import InputError
from plumbmap.models.channels import Inputs
from plumbmap.networks.network import Architecture, Network
from plumbmap.settings import Frozen, first_problem

FORMAT = 2
MAX_CLASSES = 64
Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(ge=1e-9, le=1e7)]
RECALLS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.999)


class Calibration(Frozen):
    """Found on held-out ground. Probability is ``sigmoid(slope * logit + offset)``; the rest are thresholds on it."""

    slope: float = Field(1.0, gt=0, le=100)
    offset: float = Field(0.0, ge=-100, le=100)
    best: float = Field(0.5, gt=0, lt=1)
    sure: Share = 0.9
    possible: tuple[Share, ...] = Field(
        tuple(1 - recall for recall in RECALLS), min_length=len(RECALLS), max_length=len(RECALLS)
    )
    """The threshold that keeps each share of the true class in RECALLS."""
    area_error: float | None = Field(None, ge=0, le=100)
    """Half-width of the 90% area interval, in the units of `metrics.area_interval.interval`."""
    pixels: int = Field(0, ge=0)

    def thresholds(self, certainty: float) -> tuple[float, float, float]:
        """For the maximum, best and minimum extent, in rising order."""
        possible = float(np.interp(certainty, RECALLS, self.possible))
        return min(possible, self.best), self.best, max(self.sure, self.best)


class Familiar(Frozen):
    """What training crops looked like: see `models.familiarity`."""

    mean: tuple[float, ...]
    precision: tuple[tuple[float, ...], ...]
    limit: float = Field(ge=0)


class Variant(Frozen):
    calibration: Calibration = Calibration()
    familiar: Familiar | None = None


class Description(Frozen):
    format: Literal[1, 2] = 1
    """As it was read. A file is written in the oldest format that can hold it: see `to_json`."""
    network: Architecture
    inputs: Inputs
    classes: tuple[Annotated[str, Field(max_length=200)], ...] = Field(min_length=1, max_length=MAX_CLASSES)
    pixel_size: tuple[Length, Length] | None
    """Finest and coarsest pixel side seen in training, in metres; None without georeferencing."""
    traces: bool = False
    """Whether the class outputs are followed by one centre-line or outline output for each class."""
    levelled: bool = False
    """Whether a scene's gain and blur are taken out first: see `models.levelling` and `models.sharpening`."""
    full: Variant = Variant()
    reduced: Variant | None = None
    """Applies when the optional bands are absent."""
    credit: str = Field("", max_length=2000)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.network.inputs != self.inputs.channels or self.network.outputs != len(self.classes) * (1 + self.traces):
            raise ValueError("the network does not match the bands and classes")
        if self.levelled and self.inputs.names not in (["vv"], ["vv", "vh"]):
            raise ValueError("only VV and VH can be levelled")
        for variant in (self.full, self.reduced):
            if variant and (familiar := variant.familiar):
                lengths = {len(familiar.mean), len(familiar.precision), *map(len, familiar.precision)}
                if lengths != {2 * len(self.inputs.scaling)}:
                    raise ValueError("the training statistics do not match the bands")
        return self

    def to_json(self) -> str:
        """Format 2 added levelling and the residual network. Other models stay readable by plumbmap 0.1.0."""
        if self.levelled or self.network.name == "residual":
            return self.model_copy(update={"format": 2}).model_dump_json()
        return self.model_copy(update={"format": 1}).model_dump_json(exclude={"levelled"})

    def variant(self, bands: int) -> Variant:
        return self.full if bands == len(self.inputs.bands) else self.reduced or self.full


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network, with the description of its inputs, classes and calibration."""

    description: Description
    network: Network

    def to_bytes(self, *, half: bool = False) -> bytes:
        """The file's content. With ``half`` the kernels are stored in float16, which halves it."""
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        if half:
            weights |= {name: tensor.half() for name, tensor in weights.items() if tensor.ndim == 4}
        return safetensors.torch.save(weights, metadata={"plumbmap": self.description.to_json()})

    def save(self, path: str | Path) -> None:
        """Write the model as one safetensors file."""
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, source: str | Path | Model) -> Model:
        """Open a model file, or a run folder's. Shapes are checked against the description before anything is read."""
        if isinstance(source, Model):
            return source
        path = Path(source) / "model.safetensors" if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise InputError(f"{path} does not exist.")
        try:
            with safetensors.safe_open(path, "pt") as file:
                description = _describe(path, (file.metadata() or {}).get("plumbmap"))
                with torch.device("meta"):
                    network = Network(description.network)
                expected = network.state_dict()
                shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
                if shapes != {name: tuple(tensor.shape) for name, tensor in expected.items()}:
                    raise InputError(f"{path.name} is damaged: its weights do not fit the network that it describes.")
                weights = {name: file.get_tensor(name).to(like.dtype, copy=True) for name, like in expected.items()}
        except safetensors.SafetensorError as error:
            raise InputError(f"{path.name} is damaged or is not a safetensors file ({error}).") from error
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise InputError(f"{path.name} is damaged: some weights are not finite.")
        network.load_state_dict(weights, assign=True)
        return cls(description, network.eval())


def _describe(path: Path, text: str | None) -> Description:
    if text is None:
        raise InputError(f"{path.name} is not a plumbmap model: it has no plumbmap description.")
    try:
        content = json.loads(text)
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"{path.name} has format {version}; this plumbmap reads up to {FORMAT}. Upgrade plumbmap.")
        return Description.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path.name} has a damaged description: {first_problem(error)}") from error
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} has a damaged description: {error}") from error
