"""Every setting, with its limits and its help. The command line's options are made from these classes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from plumbmap.errors import InputError

NetworkName = Literal["compact", "unet", "deeplab"]
Uncertainty = Literal["fast", "bayes", "dropout", "none"]
MethodName = Literal["field", "ruadl", "wssdl", "patch", "self", "none"]
Units = Literal["db", "power", "amplitude"]
SampleLayer = Literal["spread", "agreement", "envelope", "certain", "entropy", "mutual_information"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = ".".join(map(str, problem["loc"]))
    return f"{name}: {problem['msg']} (found {str(problem['input'])[:60]})".removeprefix(": ")


def option(default: Any, text: str, **limits: Any) -> Any:
    return Field(default, description=text, **limits)


class Settings(Frozen):
    """Base of every command's settings."""

    @classmethod
    def resolve(cls, saved: str | Path | Mapping[str, Any] | None, options: Mapping[str, Any]) -> Self:
        """Options laid over saved settings: a mapping, a JSON file of settings, or an earlier ``run.json``."""
        if isinstance(saved, str | Path):
            try:
                content = json.loads(Path(saved).read_bytes())
            except (OSError, ValueError, RecursionError) as error:
                raise InputError(f"Cannot read settings from {saved}: {error}") from error
            content = content.get("settings", content) if isinstance(content, dict) else content
            if not isinstance(content, dict):
                raise InputError(f"{saved} must hold a JSON object of settings, or be a run.json.")
            saved = content
        try:
            return cls.model_validate({**(saved or {}), **options})
        except ValidationError as error:
            raise InputError(f"Setting {first_problem(error)}") from error


class SceneSettings(Settings):
    band_names: tuple[str, ...] = option((), "Names of the image's bands, in order, where the file gives none.")
    units: Units | None = option(None, "Units of radar bands. Default: from tags, product names or values.")
    height_units: Literal["m", "ft", "us-ft"] | None = option(None, "Units of a DEM. Default: from its tags or CRS.")
    keep_zeros: bool = option(False, "Read solid areas of 0 as data where the file declares no nodata value.")


class LabelSettings(Settings):
    layer: str | None = option(None, "Layer of the vector file, where it has several.")
    class_field: str | None = option(None, "Field that gives each feature's class.")
    width: float | None = option(None, "Full width of lines, in metres. Default: from the data.", gt=0, le=1e5)
    width_field: str | None = option(None, "Field that gives each line's own width, in metres.")


class ComputeSettings(Settings):
    seed: int = option(0, "The same seed gives the same result.", ge=0, lt=2**32)
    device: Literal["auto", "cpu", "cuda"] = option("auto", "Where networks run; auto takes CUDA when present.")


class ClusterSettings(Settings):
    workers: int | None = option(None, "Tiles worked on at once. Default: the cores, up to 4.", ge=1, le=4096)
    scheduler: str | None = option(None, "Address of a dask.distributed scheduler whose workers see the same files.")


class LearningSettings(SceneSettings, LabelSettings, ComputeSettings):
    network: NetworkName = option("compact", "Network architecture.")
    uncertainty: Uncertainty = option("fast", "Where the network keeps its uncertainty.")
    dropout: float = option(0.1, "Dropout rate, for --uncertainty dropout.", gt=0, lt=1)
    prior_std: float = option(1.0, "Standard deviation of the prior on variational weights.", ge=1e-3, le=1e3)
    complete: str | None = option(
        None, "Where vector labels miss nothing: a polygon file, or 'all'. Elsewhere only ground near labels is taught."
    )
    loss: Literal["entropy", "dice", "both"] | None = option(None, "Cross-entropy, Dice, or the first plus half Dice.")


class TrainSettings(LearningSettings):
    steps: int | None = option(None, "Training steps. Default: from the amount of data.", ge=1, le=10**8)
    minutes: float | None = option(None, "Time budget; the schedule is shortened to fit it.", gt=0, le=1e6)
    patience: int = option(6, "Stop after this many checks without a better held-out loss.", ge=1)
    holdout: float = option(0.15, "Share of blocks or chips held out when there is no --val.", gt=0, le=0.5)
    ignore: tuple[int, ...] = option((255,), "Mask values that mean unknown, beside the mask's own nodata.")
    levels: int = option(4, "Depth of the compact network. Each level doubles how far it looks.", ge=2, le=6)
    optional_bands: tuple[str, ...] = option((), "Bands that the model also learns to do without.")
    coarsest: float = option(1.0, "Also learn pixels up to this many times coarser.", ge=1, le=8)


class RefineSettings(LearningSettings, ClusterSettings):
    max_shift: float | None = option(
        None, "Furthest a label may be off, in metres. Default: by pixel size.", gt=0, le=1e6
    )
    method: MethodName = option("field", "Our method, or one of the published ones.")
    shape: Literal["auto", "rigid", "free"] = option("auto", "Polygons keep their shape, deform, or auto: by outline.")
    select: str | None = option(None, "SQL condition on fields: move only these features and lock the rest.")
    lock: str | None = option(None, "SQL condition: these stay exactly put and anchor their neighbours.")
    follow: str | None = option(None, "SQL condition: these cannot be seen, so they only follow their neighbours.")
    withhold: str | None = option(None, "Polygons of ground never to train on: cloud, change, or a test area.")
    estimate_widths: bool = option(False, "Measure each line's width in the image and add it as a field.")
    drape: bool = option(False, "Set Z on every vertex from the DEM, and flag lines that run uphill.")
    trace: bool = option(False, "Also trace centre lines over the whole image, and list those the labels miss.")
    rounds: int = option(8, "Most rounds; they stop sooner when the lines settle.", ge=1, le=100)
    steps: int | None = option(None, "Training steps in a round. Default: from the labels' length.", ge=1, le=10**7)
    spacing: float | None = option(None, "Distance between stations, in metres.", gt=0)
    candidate_step: float | None = option(None, "ruadl, wssdl: distance between candidates on a normal, metres.", gt=0)
    prior_sigma: float | None = option(None, "ruadl: prior standard deviation, in metres.", gt=0)
    length_scale: float | None = option(None, "ruadl: length scale of the prior, in metres.", gt=0)
    block: int = option(20, "ruadl: stations in a block (k).", ge=1, le=2000)
    schedule: Literal["quick", "paper"] = option("quick", "paper: up to 50 epochs of 2,792 windows in every round.")


class PredictSettings(SceneSettings, ComputeSettings, ClusterSettings):
    certainty: float = option(0.9, "Share of the true class that the maximum extent holds.", ge=0.5, le=0.999)
    samples: int = option(32, "Draws of the weights, where the model or a layer needs them.", ge=2, le=1024)
    layers: tuple[SampleLayer, ...] = option((), "Further layers to write.")
    interval: float = option(0.95, "Central interval whose width is the spread layer.", gt=0, le=1)
    threshold: float = option(0.9, "Agreement below which the certain layer says uncertain.", ge=0.5, le=1)
    tile: int = option(1536, "Tile size in pixels. It changes speed and memory, not the result.", ge=32, le=4096)
    batch: int | None = option(None, "Tiles in one pass. Default: 1, or up to 4 on a large CUDA card.", ge=1, le=256)
    float32: bool = option(False, "Never use bfloat16, which is faster on large scenes but changes a few pixels.")
    products: bool = option(False, "Also write polygons, areas, printed maps, a report and a STAC item.")
    trace: bool = option(False, "Also trace centre lines as a connected network.")
    min_patch: float = option(0.0, "Smallest patch of an extent that is kept, in square metres.", ge=0, le=1e9)
    zone_field: str | None = option(None, "Field that names each zone. Default: the first text field.")
    title: str | None = option(None, "Title of the printed maps.", max_length=200)
    acquired: str | None = option(None, "Acquisition time (ISO 8601), where tags and names do not give it.")


class FloodSettings(PredictSettings):
    products: bool = option(True, "Write polygons, areas, printed maps, a report and a STAC item.")


class EvaluateSettings(LabelSettings):
    threshold: float = option(0.9, "Confidence from which a pixel counts as certain.", ge=0, le=1)
    certainty_from: Literal["confidence", "agreement"] = option("confidence", "Layer that the threshold applies to.")
    patch: int = option(4, "Side of PAvPU's patches, in pixels.", ge=1, le=256)
    patch_accuracy: float = option(0.5, "A patch is accurate when more than this share of it is right.", ge=0, lt=1)
    ignore: tuple[int, ...] = option((255,), "Mask values that mean unknown, beside the mask's own nodata.")
    within: str | None = option(None, "Polygons outside which pixels are not scored.")
    match: Literal["auto", "rows", "nearest"] = option(
        "auto", "Compare refined features with the reference row by row, or each point with the nearest feature."
    )


class DemoSettings(ComputeSettings):
    steps: int = option(100, "Training steps in a round.", ge=1, le=10**7)


class CompareSettings(Settings):
    vary: tuple[str, ...] = option((), "Settings to compare, as NAME=A,B,C. Several give every combination.")
    fix: tuple[str, ...] = option((), "Settings shared by all runs, as NAME=VALUE.")
    seeds: int = option(3, "Runs of each combination.", ge=1, le=100)
    ceiling: bool = option(False, "Add a row for a model trained on the reference itself.")
    holdout: float = option(0.0, "Share of the labelled ground withheld from refine, to score models on.", ge=0, le=0.5)
