"""Every setting, with its limits and its help.

The command line's options and the Python functions' keywords are made from these classes. After changing one, run
``python scripts/write_options.py``, which brings ``api/options.py`` up to date.
"""

from typing import Literal

from plumbmap.settings.base import Frozen as Frozen
from plumbmap.settings.base import Group, Polygons, option
from plumbmap.settings.base import Saved as Saved
from plumbmap.settings.base import Settings as Settings
from plumbmap.settings.base import Vectors as Vectors
from plumbmap.settings.base import first_problem as first_problem
from plumbmap.settings.editing import DeliverySettings

NetworkName = Literal["compact", "residual", "unet", "deeplab"]
Uncertainty = Literal["fast", "bayes", "dropout", "none"]
MethodName = Literal["field", "ruadl", "wssdl", "patch", "self", "none"]
Units = Literal["db", "power", "amplitude"]
SampleLayer = Literal["spread", "agreement", "envelope", "certain", "entropy", "mutual_information"]


class SceneSettings(Settings):
    """How an image is read."""

    band_names: tuple[str, ...] = option(
        Group.IMAGE, (), "Names of the image's bands, in order, where the file gives none."
    )
    units: Units | None = option(
        Group.IMAGE, None, "Units of radar bands. Default: from tags, product names or values."
    )
    height_units: Literal["m", "ft", "us-ft"] | None = option(
        Group.IMAGE, None, "Units of a DEM. Default: from its tags or CRS."
    )
    keep_zeros: bool = option(
        Group.IMAGE, False, "Read solid areas of 0 as data where the file declares no nodata value."
    )


class LabelSettings(Settings):
    """How vector labels are read."""

    layer: str | None = option(Group.MAIN, None, "Layer of the vector file, where it has several.")
    class_field: str | None = option(Group.LABELS, None, "Field that gives each feature's class.")
    width: float | None = option(
        Group.MAIN, None, "Full width of lines, in metres. Default: from the data.", gt=0, le=1e5
    )
    width_field: str | None = option(Group.LABELS, None, "Field that gives each line's own width, in metres.")


class ComputeSettings(Settings):
    """Where networks run, and their random numbers."""

    seed: int = option(Group.TUNING, 0, "The same seed gives the same result.", ge=0, lt=2**32)
    device: Literal["auto", "cpu", "cuda"] = option(
        Group.MACHINE, "auto", "Where networks run; auto takes CUDA when present."
    )


class ClusterSettings(Settings):
    """How tiles are shared out."""

    workers: int | None = option(
        Group.MACHINE, None, "Tiles worked on at once. Default: the cores, up to 4.", ge=1, le=4096
    )
    scheduler: str | None = option(
        Group.MACHINE, None, "Address of a dask.distributed scheduler whose workers see the same files."
    )


class LearningSettings(SceneSettings, LabelSettings, ComputeSettings):
    """What `train` and `refine` share."""

    network: NetworkName = option(Group.PAPERS, "compact", "Network architecture.")
    uncertainty: Uncertainty = option(Group.PAPERS, "fast", "Where the network keeps its uncertainty.")
    dropout: float = option(Group.PAPERS, 0.1, "Dropout rate, for --uncertainty dropout.", gt=0, lt=1)
    prior_std: float = option(
        Group.PAPERS, 1.0, "Standard deviation of the prior on variational weights.", ge=1e-3, le=1e3
    )
    complete: Polygons = option(
        Group.LABELS,
        None,
        "Where vector labels miss nothing: polygons, or 'all'. Elsewhere only ground near labels is taught.",
    )
    loss: Literal["entropy", "dice", "both"] | None = option(
        Group.TRAINING, None, "Cross-entropy, Dice, or the first plus half Dice."
    )


class TrainSettings(LearningSettings):
    """The settings of `train`."""

    steps: int | None = option(Group.MAIN, None, "Training steps. Default: from the amount of data.", ge=1, le=10**8)
    minutes: float | None = option(Group.MAIN, None, "Time budget; the schedule is shortened to fit it.", gt=0, le=1e6)
    patience: int = option(Group.TRAINING, 6, "Stop after this many checks without a better held-out loss.", ge=1)
    holdout: float = option(
        Group.TRAINING, 0.15, "Share of blocks or chips held out when there is no --val.", gt=0, le=0.5
    )
    ignore: tuple[int, ...] = option(
        Group.LABELS, (255,), "Mask values that mean unknown, beside the mask's own nodata."
    )
    levels: int = option(
        Group.TRAINING, 4, "Depth of the compact network. Each level doubles how far it looks.", ge=2, le=6
    )
    optional_bands: tuple[str, ...] = option(Group.TRAINING, (), "Bands that the model also learns to do without.")
    coarsest: float = option(Group.TRAINING, 1.0, "Also learn pixels up to this many times coarser.", ge=1, le=8)


class RefineSettings(LearningSettings, ClusterSettings, DeliverySettings):
    """The settings of `refine` and `inspect`."""

    feature: Literal["auto", "road", "stream", "building", "field", "other"] = option(
        Group.MAIN, "auto", "What the labels are. auto decides from the data; other learns from the labels alone."
    )
    max_shift: float | None = option(
        Group.MAIN, None, "Furthest a label may be off, in metres. Default: by pixel size.", gt=0, le=1e6
    )
    method: MethodName = option(Group.PAPERS, "field", "Our method, or one of the published ones.")
    shape: Literal["auto", "rigid", "free", "shift"] = option(
        Group.MAIN,
        "auto",
        "Footprints keep their shape (rigid) or deform (free); auto goes by outline. shift moves all as one.",
    )
    select: str | None = option(
        Group.LABELS, None, "SQL condition on fields: move only these features and lock the rest."
    )
    lock: str | None = option(Group.MAIN, None, "SQL condition: these stay exactly put and anchor their neighbours.")
    follow: str | None = option(
        Group.LABELS, None, "SQL condition: these cannot be seen, so they only follow their neighbours."
    )
    withhold: Polygons = option(
        Group.LABELS, None, "Polygons of ground never to train on: cloud, change, or a test area."
    )
    estimate_widths: bool = option(
        Group.OUTPUTS, False, "Measure each line's width in the image and add it as a field."
    )
    drape: bool = option(
        Group.OUTPUTS, False, "Set Z on every vertex from the DEM; on streams it never rises downstream."
    )
    trace: bool = option(
        Group.OUTPUTS, False, "Also trace centre lines over the whole image, and list those the labels miss."
    )
    rounds: int = option(Group.TUNING, 8, "Most rounds; they stop sooner when the lines settle.", ge=1, le=100)
    steps: int | None = option(
        Group.TRAINING, None, "Training steps in a round. Default: from the labels' length.", ge=1, le=10**7
    )
    spacing: float | None = option(Group.TUNING, None, "Distance between stations, in metres.", gt=0)
    candidate_step: float | None = option(
        Group.PAPERS, None, "ruadl, wssdl: distance between candidates on a normal, metres.", gt=0
    )
    prior_sigma: float | None = option(Group.PAPERS, None, "ruadl: prior standard deviation, in metres.", gt=0)
    length_scale: float | None = option(Group.PAPERS, None, "ruadl: length scale of the prior, in metres.", gt=0)
    block: int = option(Group.PAPERS, 20, "ruadl: stations in a block (k).", ge=1, le=2000)
    schedule: Literal["quick", "paper"] = option(
        Group.PAPERS, "quick", "paper: up to 50 epochs of 2,792 windows in every round."
    )


class PredictSettings(SceneSettings, ComputeSettings, ClusterSettings):
    """The settings of `predict` and `predict_lazy`."""

    certainty: float = option(
        Group.TUNING, 0.9, "Share of the true class that the maximum extent holds.", ge=0.5, le=0.999
    )
    samples: int = option(
        Group.TUNING, 32, "Draws of the weights, where the model or a layer needs them.", ge=2, le=1024
    )
    layers: tuple[SampleLayer, ...] = option(Group.OUTPUTS, (), "Further layers to write.")
    interval: float = option(Group.TUNING, 0.95, "Central interval whose width is the spread layer.", gt=0, le=1)
    threshold: float = option(
        Group.TUNING, 0.9, "Agreement below which the certain layer says uncertain.", ge=0.5, le=1
    )
    tile: int = option(
        Group.MACHINE, 1536, "Tile size in pixels. It changes speed and memory, not the result.", ge=32, le=4096
    )
    batch: int | None = option(
        Group.MACHINE, None, "Tiles in one pass. Default: 1, or up to 4 on a large CUDA card.", ge=1, le=256
    )
    float32: bool = option(
        Group.MACHINE, False, "Never use bfloat16, which is faster on large scenes but changes a few pixels."
    )
    products: bool = option(Group.MAIN, False, "Also write polygons, areas, printed maps, a report and a STAC item.")
    trace: bool = option(Group.OUTPUTS, False, "Also trace centre lines as a connected network.")
    min_patch: float = option(
        Group.OUTPUTS, 0.0, "Smallest patch of an extent that is kept, in square metres.", ge=0, le=1e9
    )
    zone_field: str | None = option(Group.OUTPUTS, None, "Field that names each zone. Default: the first text field.")
    zone_sheets: bool = option(Group.OUTPUTS, False, "Also print a sheet for each zone that is affected.")
    title: str | None = option(Group.MAIN, None, "Title of the printed maps.", max_length=200)
    acquired: str | None = option(
        Group.IMAGE, None, "Acquisition time (ISO 8601), where tags and names do not give it."
    )


class FloodSettings(PredictSettings):
    """The settings of `flood`."""

    products: bool = option(Group.MAIN, True, "Write polygons, areas, printed maps, a report and a STAC item.")
    asset_names: tuple[str, ...] = option(
        Group.OUTPUTS, (), "What to call the --assets, in order. Default: their files' or layers' names."
    )
    label_field: str | None = option(
        Group.OUTPUTS, None, "Field that labels features on the maps, in layers that have it. Default: name or ref."
    )


class EvaluateSettings(LabelSettings):
    """The settings of `evaluate`."""

    threshold: float = option(Group.TUNING, 0.9, "Confidence from which a pixel counts as certain.", ge=0, le=1)
    certainty_from: Literal["confidence", "agreement"] = option(
        Group.TUNING, "confidence", "Layer that the threshold applies to."
    )
    patch: int = option(Group.PAPERS, 4, "Side of PAvPU's patches, in pixels.", ge=1, le=256)
    patch_accuracy: float = option(
        Group.PAPERS, 0.5, "A patch is accurate when more than this share of it is right.", ge=0, lt=1
    )
    ignore: tuple[int, ...] = option(
        Group.LABELS, (255,), "Mask values that mean unknown, beside the mask's own nodata."
    )
    class_values: tuple[int, ...] = option(
        Group.LABELS, (), "Mask values that are the class, where a mask of several classes scores a result of one."
    )
    within: Polygons = option(Group.MAIN, None, "Polygons outside which pixels are not scored.")
    match: Literal["auto", "rows", "nearest"] = option(
        Group.MAIN,
        "auto",
        "Compare refined features with the reference row by row, or each point with the nearest feature.",
    )


class DemoSettings(ComputeSettings):
    """The settings of `demo`."""

    steps: int = option(Group.MAIN, 100, "Training steps in a round.", ge=1, le=10**7)


class CompareSettings(Settings):
    """The settings of `compare`."""

    vary: tuple[str, ...] = option(
        Group.MAIN, (), "Settings to compare, as NAME=A,B,C. Several give every combination."
    )
    fix: tuple[str, ...] = option(Group.MAIN, (), "Settings shared by all runs, as NAME=VALUE.")
    seeds: int = option(Group.MAIN, 3, "Runs of each combination.", ge=1, le=100)
    ceiling: bool = option(Group.TUNING, False, "Add a row for a model trained on the reference itself.")
    holdout: float = option(
        Group.TUNING, 0.0, "Share of the labelled ground withheld from refine, to score models on.", ge=0, le=0.5
    )
