"""The keywords of the public functions, for editors and type checkers.

Written by ``python scripts/write_options.py`` from the settings classes. Change those, not this file.
"""

from typing import Literal, TypedDict

from plumbmap.settings import Vectors

type ListOrTuple[Item] = list[Item] | tuple[Item, ...]


class DeliveryOptions(TypedDict, total=False):
    """How moved features are handed back."""

    format: Literal["same", "gpkg", "shp", "geojson", "gdb", "parquet"]
    """Also write the features, with only their own fields, in this format. same: the input's. Default: 'same'."""


class ReviewOptions(DeliveryOptions, total=False):
    """The settings of `review`."""


class ApplyOptions(DeliveryOptions, total=False):
    """The settings of `apply`."""

    layer: str | None
    """Layer of the vector file, where it has several. Default: None."""


class SceneOptions(TypedDict, total=False):
    """How an image is read."""

    band_names: ListOrTuple[str]
    """Names of the image's bands, in order, where the file gives none. Default: ()."""
    units: Literal["db", "power", "amplitude"] | None
    """Units of radar bands. Default: from tags, product names or values."""
    height_units: Literal["m", "ft", "us-ft"] | None
    """Units of a DEM. Default: from its tags or CRS."""
    keep_zeros: bool
    """Read solid areas of 0 as data where the file declares no nodata value. Default: False."""


class LabelOptions(TypedDict, total=False):
    """How vector labels are read."""

    layer: str | None
    """Layer of the vector file, where it has several. Default: None."""
    class_field: str | None
    """Field that gives each feature's class. Default: None."""
    width: float | None
    """Full width of lines, in metres. Default: from the data."""
    width_field: str | None
    """Field that gives each line's own width, in metres. Default: None."""


class ComputeOptions(TypedDict, total=False):
    """Where networks run, and their random numbers."""

    seed: int
    """The same seed gives the same result. Default: 0."""
    device: Literal["auto", "cpu", "cuda"]
    """Where networks run; auto takes CUDA when present. Default: 'auto'."""


class ClusterOptions(TypedDict, total=False):
    """How tiles are shared out."""

    workers: int | None
    """Tiles worked on at once. Default: the cores, up to 4."""
    scheduler: str | None
    """Address of a dask.distributed scheduler whose workers see the same files. Default: None."""


class LearningOptions(SceneOptions, LabelOptions, ComputeOptions, total=False):
    """What `train` and `refine` share."""

    network: Literal["compact", "residual", "unet", "deeplab"]
    """Network architecture. Default: 'compact'."""
    uncertainty: Literal["fast", "bayes", "dropout", "none"]
    """Where the network keeps its uncertainty. Default: 'fast'."""
    dropout: float
    """Dropout rate, for --uncertainty dropout. Default: 0.1."""
    prior_std: float
    """Standard deviation of the prior on variational weights. Default: 1.0."""
    complete: Vectors | None
    """Where vector labels miss nothing: polygons, or 'all'. Elsewhere only ground near labels is taught. Default:
    None."""
    loss: Literal["entropy", "dice", "both"] | None
    """Cross-entropy, Dice, or the first plus half Dice. Default: None."""


class TrainOptions(LearningOptions, total=False):
    """The settings of `train`."""

    steps: int | None
    """Training steps. Default: from the amount of data."""
    minutes: float | None
    """Time budget; the schedule is shortened to fit it. Default: None."""
    patience: int
    """Stop after this many checks without a better held-out loss. Default: 6."""
    holdout: float
    """Share of blocks or chips held out when there is no --val. Default: 0.15."""
    ignore: ListOrTuple[int]
    """Mask values that mean unknown, beside the mask's own nodata. Default: (255,)."""
    levels: int
    """Depth of the compact network. Each level doubles how far it looks. Default: 4."""
    optional_bands: ListOrTuple[str]
    """Bands that the model also learns to do without. Default: ()."""
    coarsest: float
    """Also learn pixels up to this many times coarser. Default: 1.0."""


class RefineOptions(LearningOptions, ClusterOptions, DeliveryOptions, total=False):
    """The settings of `refine` and `inspect`."""

    feature: Literal["auto", "road", "stream", "building", "field", "other"]
    """What the labels are. auto decides from the data; other learns from the labels alone. Default: 'auto'."""
    max_shift: float | None
    """Furthest a label may be off, in metres. Default: by pixel size."""
    method: Literal["field", "ruadl", "wssdl", "patch", "self", "none"]
    """Our method, or one of the published ones. Default: 'field'."""
    shape: Literal["auto", "rigid", "free", "shift"]
    """Footprints keep their shape (rigid) or deform (free); auto goes by outline. shift moves all as one. Default:
    'auto'."""
    select: str | None
    """SQL condition on fields: move only these features and lock the rest. Default: None."""
    lock: str | None
    """SQL condition: these stay exactly put and anchor their neighbours. Default: None."""
    follow: str | None
    """SQL condition: these cannot be seen, so they only follow their neighbours. Default: None."""
    withhold: Vectors | None
    """Polygons of ground never to train on: cloud, change, or a test area. Default: None."""
    estimate_widths: bool
    """Measure each line's width in the image and add it as a field. Default: False."""
    drape: bool
    """Set Z on every vertex from the DEM; on streams it never rises downstream. Default: False."""
    trace: bool
    """Also trace centre lines over the whole image, and list those the labels miss. Default: False."""
    rounds: int
    """Most rounds; they stop sooner when the lines settle. Default: 8."""
    steps: int | None
    """Training steps in a round. Default: from the labels' length."""
    spacing: float | None
    """Distance between stations, in metres. Default: None."""
    candidate_step: float | None
    """ruadl, wssdl: distance between candidates on a normal, metres. Default: None."""
    prior_sigma: float | None
    """ruadl: prior standard deviation, in metres. Default: None."""
    length_scale: float | None
    """ruadl: length scale of the prior, in metres. Default: None."""
    block: int
    """ruadl: stations in a block (k). Default: 20."""
    schedule: Literal["quick", "paper"]
    """paper: up to 50 epochs of 2,792 windows in every round. Default: 'quick'."""


class PredictOptions(SceneOptions, ComputeOptions, ClusterOptions, total=False):
    """The settings of `predict` and `predict_lazy`."""

    certainty: float
    """Share of the true class that the maximum extent holds. Default: 0.9."""
    samples: int
    """Draws of the weights, where the model or a layer needs them. Default: 32."""
    layers: ListOrTuple[Literal["spread", "agreement", "envelope", "certain", "entropy", "mutual_information"]]
    """Further layers to write. Default: ()."""
    interval: float
    """Central interval whose width is the spread layer. Default: 0.95."""
    threshold: float
    """Agreement below which the certain layer says uncertain. Default: 0.9."""
    tile: int
    """Tile size in pixels. It changes speed and memory, not the result. Default: 1536."""
    batch: int | None
    """Tiles in one pass. Default: 1, or up to 4 on a large CUDA card."""
    float32: bool
    """Never use bfloat16, which is faster on large scenes but changes a few pixels. Default: False."""
    products: bool
    """Also write polygons, areas, printed maps, a report and a STAC item. Default: False."""
    trace: bool
    """Also trace centre lines as a connected network. Default: False."""
    min_patch: float
    """Smallest patch of an extent that is kept, in square metres. Default: 0.0."""
    zone_field: str | None
    """Field that names each zone. Default: the first text field."""
    zone_sheets: bool
    """Also print a sheet for each zone that is affected. Default: False."""
    title: str | None
    """Title of the printed maps. Default: None."""
    acquired: str | None
    """Acquisition time (ISO 8601), where tags and names do not give it. Default: None."""


class FloodOptions(PredictOptions, total=False):
    """The settings of `flood`."""

    products: bool
    """Write polygons, areas, printed maps, a report and a STAC item. Default: True."""
    asset_names: ListOrTuple[str]
    """What to call the --assets, in order. Default: their files' or layers' names."""
    label_field: str | None
    """Field that labels features on the maps, in layers that have it. Default: name or ref."""


class EvaluateOptions(LabelOptions, total=False):
    """The settings of `evaluate`."""

    threshold: float
    """Confidence from which a pixel counts as certain. Default: 0.9."""
    certainty_from: Literal["confidence", "agreement"]
    """Layer that the threshold applies to. Default: 'confidence'."""
    patch: int
    """Side of PAvPU's patches, in pixels. Default: 4."""
    patch_accuracy: float
    """A patch is accurate when more than this share of it is right. Default: 0.5."""
    ignore: ListOrTuple[int]
    """Mask values that mean unknown, beside the mask's own nodata. Default: (255,)."""
    class_values: ListOrTuple[int]
    """Mask values that are the class, where a mask of several classes scores a result of one. Default: ()."""
    within: Vectors | None
    """Polygons outside which pixels are not scored. Default: None."""
    match: Literal["auto", "rows", "nearest"]
    """Compare refined features with the reference row by row, or each point with the nearest feature. Default:
    'auto'."""


class DemoOptions(ComputeOptions, total=False):
    """The settings of `demo`."""

    steps: int
    """Training steps in a round. Default: 100."""


class CompareOptions(TypedDict, total=False):
    """The settings of `compare`."""

    vary: ListOrTuple[str]
    """Settings to compare, as NAME=A,B,C. Several give every combination. Default: ()."""
    fix: ListOrTuple[str]
    """Settings shared by all runs, as NAME=VALUE. Default: ()."""
    seeds: int
    """Runs of each combination. Default: 3."""
    ceiling: bool
    """Add a row for a model trained on the reference itself. Default: False."""
    holdout: float
    """Share of the labelled ground withheld from refine, to score models on. Default: 0.0."""
