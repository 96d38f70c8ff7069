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
    """The mean probability."""
    observed: float
    """The share of the pixels that are the class."""
    pixels: float
    """How many there are."""


class HeldOut(TypedDict, total=False):
    """A model's scores on ground that it was not trained on. Empty where the model was given."""

    iou: float | None
    """Of the best estimate."""
    reliability: list[ReliabilityBin]
    """The reliability curve."""


class Chosen(TypedDict):
    """The lengths that `refine` worked with, given or found."""

    width: float
    """The full width of lines."""
    max_shift: float
    """The furthest that a label could move."""
    pixel_size: float
    """That at which the image was read."""


class NetworkCheck(TypedDict):
    """Counts of junctions, loose ends, crossings and invalid shapes, and of the faults that are new."""

    before: dict[str, int]
    """The counts in the input."""
    after: dict[str, int]
    """The counts in the result."""
    changes: dict[str, int]
    """The new faults, by kind."""


class RefineSummary(TypedDict):
    """What `refine` found, and what `review` made of it."""

    feature: NotRequired[str]
    """What the labels were taken to be. This and the next two are absent from runs of 0.1.0."""
    knowledge: NotRequired[str]
    """What the features were seen with."""
    correction: NotRequired[str]
    """How much of a correction the evidence allowed."""
    features: int
    """Rows of the input."""
    stations: int
    """Points at which the image was consulted."""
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
    """The result's topology beside the input's."""
    learnt: bool
    """Whether the network found the labels on ground that it had not seen."""
    chosen: Chosen
    """Lengths that were given or found."""
    classes: list[str]
    """The names of the model's classes."""
    fields: dict[str, str]
    """The name that each of our fields has in ``refined.gpkg``."""
    datum_step: str | None
    """The transformation from the labels' datum to the image's, and its accuracy."""
    skill: dict[str, float] | None
    """How well held-out predictions agreed with the labels as given, where that was tested."""
    kernel_px: dict[str, float] | None
    """The fitted sizes and lengths of the displacement field's terms."""
    held_out: HeldOut
    """The saved model's scores."""
    rounds: list[Row]
    """For each round: how far the lines moved, their sigma, and seconds by stage."""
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
    """Rows of the layer."""
    moved: int
    """Those whose place changed."""
    unit: str
    """``m``, or ``px`` without georeferencing."""
    sigma: float
    """The median over the features."""
    fields: dict[str, str]
    """The name that ``sigma`` has in ``moved.gpkg``."""
    stale_fields: list[str]
    """The user's fields that hold a length, an area or a coordinate of the old shapes."""


class StartingModel(TypedDict):
    """The model that training began from, on the held-out ground."""

    iou: float
    """Of its best estimate."""
    kept: bool
    """Whether it is the result, because training did not beat it."""


class TrainSummary(TypedDict):
    """How `train` went."""

    steps: int
    """Training steps taken."""
    history: list[dict[str, float]]
    """The training and held-out loss at each check."""
    held_out: HeldOut
    """The saved model's scores."""
    starting_model: NotRequired[StartingModel]
    """Only where training began from a model."""
    classes: list[str]
    """The names of the classes, without the background."""
    bands: list[str]
    """The names of the bands that the model reads."""
    training_blocks: int
    """How many blocks or chips were trained on."""
    held_out_blocks: list[Row]
    """Which were held out."""
    calibration: Row
    """What turns the network's output into probabilities, extents and an area range."""


class ExposureRow(TypedDict):
    """A row of ``exposure.csv``: how much of one layer lies in each extent."""

    layer: str
    """The name of the asset."""
    zone: str
    """``total`` in each layer's first row; the zones follow in their own order."""
    unit: str
    """``km`` for lines (``px`` without georeferencing), and ``count`` for all else."""
    minimum: float
    """In the minimum extent."""
    best: float
    """In the best estimate, which holds the minimum."""
    maximum: float
    """In the maximum extent, which holds the best estimate."""
    unobserved: float
    """Beyond the scene, excluded, or where radar cannot tell. It may be flooded."""
    total: float
    """Wet, dry and unobserved together."""


class MapSummary(TypedDict, total=False):
    """What `predict` or `flood` found. That of a table has only ``parts``; each part has its own."""

    classes: list[str]
    """The names of the classes, without the background."""
    bands: list[str]
    """The names of the bands that were read."""
    thresholds: dict[str, float]
    """The probability from which a pixel is in the maximum, best and minimum extent."""
    unfamiliar_share: float
    """Share of the scene that looks unlike the training data."""
    trust: float
    """1, or less where confidence was lowered for that reason."""
    gain_db: float
    """How much brighter the scene's land is than the training data's, which was taken out; 0 if the model does not."""
    sharpening: float
    """From 0 to 0.7: how much a scene that had a speckle filter was sharpened for the network."""
    areas: list[Row]
    """With products: the rows of ``areas.csv``, the total first."""
    exposure: list[ExposureRow]
    """With assets: the rows of ``exposure.csv``."""
    parts: list[str]
    """For a table: the names of the rows' folders."""


class LineScores(TypedDict, total=False):
    """Refined features against the true ones."""

    match: Literal["rows", "nearest"]
    """Whether features were compared row by row, or each point with the nearest feature."""
    error_before: float
    """Mean distance from the labels as given to the reference."""
    error: float
    """Mean distance to the reference."""
    median: float
    """The median distance."""
    p95: float
    """The distance that 95% of the line is within."""
    coverage: float
    """Share of the reference inside the 95% bands."""
    band_over_rms: float | None
    """The bands' mean half-width over the root mean square distance. None where the result is the reference."""
    iou_before: float
    """Of the labels as given with the reference. Lines count as strips of their width."""
    junctions_torn: int
    """Places where lines met and no longer do."""
    new_crossings: int
    """Pairs of lines that newly cross."""
    new_loops: int
    """Features that were simple and valid, and no longer are."""
    borders_torn: int
    """Pairs of polygons that touched, and now gape or overlap."""
    new_overlaps: int
    """Pairs of polygons that newly overlap."""
    invalid: int
    """Invalid geometries in the result."""


class PixelScores(TypedDict, total=False):
    """A map against a reference."""

    pixels: int
    """How many have both a label and a prediction."""
    accuracy: float
    """Share of them that the best estimate has right."""
    precision: float | None
    """Share of the best estimate that is truly the class."""
    recall: float | None
    """Share of the true class that is in the best estimate."""
    f1: float | None
    """The harmonic mean of precision and recall."""
    iou: float | None
    """Intersection over union of the best estimate, or of the refined features, with the reference."""
    kappa: float | None
    """Cohen's kappa."""
    avu_accurate: float | None
    """Share of right pixels that are certain."""
    avu_inaccurate: float | None
    """Share of wrong pixels that are uncertain."""
    avu: float | None
    """The harmonic mean of those two."""
    avu_eq9: float
    """Share of all pixels that are right and certain, or wrong and uncertain."""
    p_accurate_given_certain: float | None
    """Share of certain patches that are accurate."""
    p_uncertain_given_inaccurate: float | None
    """Share of inaccurate patches that are uncertain."""
    pavpu: float
    """Share of patches that are accurate and certain, or inaccurate and uncertain."""
    ece: float
    """Expected calibration error, in 15 bins."""
    brier: float
    """Mean squared error of the probability."""
    reliability: list[ReliabilityBin]
    """The reliability curve."""
    auroc: float | None
    """The chance that a wrong pixel has less confidence than a right one."""
    max_extent_recall: float | None
    """Share of the true class that is in the maximum extent."""
    max_extent_area: float | None
    """The maximum extent's area over the true area."""
    min_extent_precision: float | None
    """Share of the minimum extent that is truly the class."""
    min_extent_area: float | None
    """The minimum extent's area over the true area."""
    confusion: list[list[int]]
    """Pixels by true and predicted class, the background first."""
    classes: list[Row]
    """For each class: precision, recall, and the counts of the four cases."""


class EvaluateSummary(LineScores, PixelScores):
    """The scores of `evaluate`: of lines and ``iou`` for a run of `refine`, and of pixels for a map."""

    clean: NotRequired[PixelScores]
    """The same over a table's clean chips, if only some are."""


class CompareSummary(TypedDict):
    """The rows of the tables that `compare` writes."""

    table: list[Row]
    """Each combination's mean scores, and their standard deviations over the seeds."""
    runs: list[Row]
    """Each run's scores."""
    rounds: list[Row]
    """For runs of `refine`: line IoU and sigma after each round."""


class DemoSummary(TypedDict):
    """How the two jobs of `demo` scored against the truth."""

    error_before: float
    """Mean distance from the misplaced streams to the true ones, in metres."""
    error: float
    """The same after `refine`."""
    coverage: float
    """Share of the true streams inside the 95% bands."""
    water_iou: float | None
    """Of the flood map's best estimate."""
    areas: list[Row]
    """The rows of the flood map's ``areas.csv``."""
