"""The figures that each command returns as ``result.summary`` and records in ``run.json``.

Each is a dictionary whose keys an editor completes and a type checker knows. Lengths are in the run's ``unit``
unless the name ends in ``_px``. A score that is undefined, such as precision where nothing was found, is None.
"""

from typing import Any, Literal, NotRequired, TypedDict

Row = dict[str, Any]
"""A row of a table whose columns depend on the input."""


class ReliabilityBin(TypedDict):
    """Pixels of like probability: how often the class was predicted there, and how often found."""

    predicted: float
    observed: float
    pixels: float


class HeldOut(TypedDict, total=False):
    """A model's scores on ground that it was not trained on. Empty where the model was given."""

    iou: float | None
    reliability: list[ReliabilityBin]


class Chosen(TypedDict):
    """The lengths that `refine` worked with, given or found."""

    width: float
    max_shift: float
    pixel_size: float


class NetworkCheck(TypedDict):
    """Counts of junctions, loose ends, crossings and invalid shapes, and of the faults that are new."""

    before: dict[str, int]
    after: dict[str, int]
    changes: dict[str, int]


class RefineSummary(TypedDict):
    """What `refine` found, and what `review` made of it."""

    feature: NotRequired[str]
    """What the labels were taken to be. This and the next two are absent from runs of 0.1.0."""
    knowledge: NotRequired[str]
    """What the features were seen with."""
    correction: NotRequired[str]
    """How much of a correction the evidence allowed."""
    features: int
    stations: int
    unit: str
    """``m``, or ``px`` without georeferencing."""
    layer_shift: list[float]
    """The shift that all features share: east and north, or x and y."""
    local_shift: float
    """Mean length of the corrections beyond that shift."""
    band_half_width: float
    """Median half-width of the 95% band."""
    status: dict[str, int]
    """Features by status."""
    network: NetworkCheck
    learnt: bool
    """Whether the network found the labels on ground that it had not seen."""
    chosen: Chosen
    classes: list[str]
    fields: dict[str, str]
    """The name that each of our fields has in ``refined.gpkg``."""
    datum_step: str | None
    skill: dict[str, float] | None
    kernel_px: dict[str, float] | None
    held_out: HeldOut
    rounds: list[Row]
    one_shift: NotRequired[bool]
    """Whether ``shape="shift"`` was asked for, so that the correction holds off the image too."""
    stale_fields: NotRequired[list[str]]
    """The user's fields that hold a length, an area or a coordinate of the old shapes."""
    joined: NotRequired[int]
    """With ``join``: the features that were bent to meet the neighbours."""
    decisions: NotRequired[dict[str, int]]
    """After `review`: features by decision."""
    bent: NotRequired[int]
    """After `review`: the features that were bent to keep their junctions."""


class ApplySummary(TypedDict):
    """What `apply` did."""

    features: int
    moved: int
    unit: str
    sigma: float
    """The median over the features."""
    fields: dict[str, str]
    """The name that ``sigma`` has in ``moved.gpkg``."""
    stale_fields: list[str]


class StartingModel(TypedDict):
    """The model that training began from, on the held-out ground."""

    iou: float
    kept: bool
    """Whether it is the result, because training did not beat it."""


class TrainSummary(TypedDict):
    """How `train` went."""

    steps: int
    history: list[dict[str, float]]
    """The training and held-out loss at each check."""
    held_out: HeldOut
    starting_model: NotRequired[StartingModel]
    """Only where training began from a model."""
    classes: list[str]
    bands: list[str]
    training_blocks: int
    held_out_blocks: list[Row]
    calibration: Row


class ExposureRow(TypedDict):
    """A row of ``exposure.csv``: how much of one layer lies in each extent."""

    layer: str
    zone: str
    """``total`` in each layer's first row; the zones follow in their own order."""
    unit: str
    """``km`` for lines (``px`` without georeferencing), and ``count`` for all else."""
    minimum: float
    best: float
    maximum: float
    unobserved: float
    """Beyond the scene, excluded, or where radar cannot tell. It may be flooded."""
    total: float
    """Wet, dry and unobserved together."""


class MapSummary(TypedDict, total=False):
    """What `predict` or `flood` found. That of a table has only ``parts``; each part has its own."""

    classes: list[str]
    bands: list[str]
    thresholds: dict[str, float]
    """The probability from which a pixel is in the maximum, best and minimum extent."""
    unfamiliar_share: float
    """Share of the scene that looks unlike the training data."""
    trust: float
    """1, or less where confidence was lowered for that reason."""
    gain_db: float
    """How much brighter the scene's land is than the training data's, which was taken out; 0 if the model does not."""
    areas: list[Row]
    """With products: the rows of ``areas.csv``, the total first."""
    exposure: list[ExposureRow]
    """With assets: the rows of ``exposure.csv``."""
    parts: list[str]


class LineScores(TypedDict, total=False):
    """Refined features against the true ones."""

    match: Literal["rows", "nearest"]
    error_before: float
    error: float
    """Mean distance to the reference."""
    median: float
    p95: float
    coverage: float
    """Share of the reference inside the 95% bands."""
    band_over_rms: float
    iou_before: float
    junctions_torn: int
    new_crossings: int
    new_loops: int
    borders_torn: int
    new_overlaps: int
    invalid: int


class PixelScores(TypedDict, total=False):
    """A map against a reference."""

    pixels: int
    accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None
    iou: float | None
    kappa: float | None
    avu_accurate: float | None
    avu_inaccurate: float | None
    avu: float | None
    avu_eq9: float
    p_accurate_given_certain: float | None
    p_uncertain_given_inaccurate: float | None
    pavpu: float
    ece: float
    brier: float
    reliability: list[ReliabilityBin]
    auroc: float | None
    max_extent_recall: float | None
    max_extent_area: float | None
    min_extent_precision: float | None
    min_extent_area: float | None
    confusion: list[list[int]]
    """Pixels by true and predicted class, the background first."""
    classes: list[Row]


class EvaluateSummary(LineScores, PixelScores):
    """The scores of `evaluate`: of lines and ``iou`` for a run of `refine`, and of pixels for a map."""

    clean: NotRequired[PixelScores]
    """The same over a table's clean chips, if only some are."""


class CompareSummary(TypedDict):
    """The rows of the tables that `compare` writes."""

    table: list[Row]
    runs: list[Row]
    rounds: list[Row]


class DemoSummary(TypedDict):
    """How the two jobs of `demo` scored against the truth."""

    error_before: float
    error: float
    coverage: float
    water_iou: float | None
    areas: list[Row]
