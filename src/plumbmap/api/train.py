"""``plumbmap.train``: a calibrated segmentation model from a scene or a table of chips."""

import copy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from plumbmap.api.arguments import Image, Labels, ModelSource
from plumbmap.api.keywords import keywords
from plumbmap.api.options import TrainOptions
from plumbmap.api.results import TrainResult
from plumbmap.errors import InputError
from plumbmap.grid import Window
from plumbmap.io.tables import Row, is_table, read_table
from plumbmap.models.model import Description, Model
from plumbmap.models.packaged import model_source
from plumbmap.models.reading import as_trained, fit_inputs, open_for
from plumbmap.networks.architectures import widths_of
from plumbmap.networks.network import Architecture, Network
from plumbmap.notices import warn
from plumbmap.progress import log
from plumbmap.report.training import write_training_report
from plumbmap.runs.folder import RunFolder
from plumbmap.runs.repeat import EarlierRun
from plumbmap.scenes.bands import band_name
from plumbmap.scenes.images import open_scene
from plumbmap.scenes.scene import Scene
from plumbmap.settings import Saved, TrainSettings
from plumbmap.training import dataset
from plumbmap.training.adaptation import confined
from plumbmap.training.dataset import Cell, Chip
from plumbmap.training.examples import held_out_examples
from plumbmap.training.fit import default_steps, fit
from plumbmap.training.labels import DEFAULT_WIDTH_PX, VectorLabels, open_labels
from plumbmap.training.rehearsal import can_rehearse

SAMPLE_PX = 96
SQUARE_ENOUGH = 1.6
"""Longest ratio of a pixel's sides that is read as it is. Pixels in degrees reach it at 51° of latitude."""


@keywords(TrainSettings)
def train(
    image: Image,
    labels: Labels | None = None,
    out: str | Path | None = None,
    *,
    val: str | Path | None = None,
    model: ModelSource | None = None,
    overwrite: bool = False,
    settings: Saved | None = None,
    **options: Unpack[TrainOptions],
) -> TrainResult:
    """Train a segmentation model, and calibrate it on ground that it was not trained on.

    Args:
        image: A scene, as `refine` takes it, or a CSV table with the columns ``image`` and ``labels``.
        labels: A mask or vectors for the scene; None with a table.
        out: The output folder. Without it the files are temporary, and last as long as the result.
        val: A table of chips for stopping and calibration. Default: whole blocks or chips are held out.
        model: A model to start from: a file, a run folder, a `Model` or ``"starter"``.
        overwrite: Replace an earlier run's files in ``out``.
        settings: An earlier ``run.json`` to repeat, with its ``val`` and ``model``;
            or saved settings. Keywords override it.

    Returns:
        The ``model``, and a `TrainSummary`.

    Raises:
        InputError: An input or an option is wrong.

    Example:
        Two steps only show the call. Leave out ``steps`` for a real run.

        >>> radar, water = plumbmap.synthetic.flood(192)
        >>> result = plumbmap.train(radar.save("radar.tif"), water.save("water.tif"), steps=2)
        >>> result.summary["bands"]
        ['vv', 'vh']
    """
    earlier = EarlierRun.read(settings)
    chosen = TrainSettings.resolve(earlier.settings, options)
    val = earlier.input("val", val)
    model = earlier.input("model", model)
    with RunFolder("train", out, overwrite) as run:
        if is_table(image) == (labels is not None):
            raise InputError("Give either IMAGE and LABELS, or one table with the columns image and labels.")
        start = None if model is None else Model.load(model_source(model))
        rows = read_table(str(image), labelled=True) if labels is None else [Row(image, labels)]
        val_rows = read_table(val, labelled=True) if val else []
        chips = _chips(rows + val_rows, chosen, start)
        sources = {
            "table": image if is_table(image) else None,
            "val": val,
            "image": [chip.scene for chip in chips],
            "labels": [row.labels for row in rows + val_rows],
            "model": model and model_source(model),
        }
        run.begin(sources, chosen, ["model.safetensors", "report.html"])
        with run.timed("reading"):
            training, held = _split(chips[: len(rows)], chips[len(rows) :], chosen, start)
            network, description = _untrained(training, held, chosen, start)
        used: dict[str, Any] = {
            "steps": chosen.steps or default_steps(training, adapting=start is not None),
            "loss": chosen.loss or "both",
        }
        used |= {"network": description.network.name, "uncertainty": description.network.uncertainty}
        chosen = chosen.model_copy(update=used)
        log.info("Training on %d blocks for up to %d steps; %d are held out.", len(training), chosen.steps, len(held))
        with run.timed("training"):
            trained, summary = fit(
                network,
                description,
                training,
                held,
                chosen,
                run.work / "checkpoint.safetensors",
                adapting=start is not None,
            )
        trained.save(run.files / "model.safetensors")
        summary |= {
            "classes": description.classes,
            "bands": description.inputs.names,
            "training_blocks": len(training),
            "held_out_blocks": [{"image": cell.chip.scene.label, **cell.window._asdict()} for cell in held],
            "calibration": trained.description.full.calibration.model_dump(),
        }
        write_training_report(run.files / "report.html", run.record(chosen, summary), held_out_examples(trained, held))
        return TrainResult(*run.finish(chosen, summary))


def _chips(rows: Sequence[Row], settings: TrainSettings, start: Model | None) -> list[Chip]:
    chips: list[Chip] = []
    for row in rows:
        if start:
            scene = as_trained(open_for(row.image, start.description, settings), start.description)
        else:
            scene = _upright(open_scene(row.image, settings))
        if chips:
            scene = scene.bound(chips[0].scene.names)
        labels = open_labels(row.labels, scene, settings, settings.ignore, settings.complete, alone=len(rows) == 1)
        chips.append(Chip(scene, confined(labels) if start else labels, row.clean))
    if any(isinstance(chip.labels, VectorLabels) for chip in chips):
        if settings.complete is None:
            log.info("Only ground near the labels is taught as background. If they miss nothing, pass --complete all.")
        if settings.width is None:
            log.info("Lines are taken to be %g pixels wide; --width changes that.", DEFAULT_WIDTH_PX)
    return chips


def _upright(scene: Scene) -> Scene:
    """Pixels in degrees stay as they are unless they are far from square: resampling costs detail."""
    sides = scene.grid.pixel_sides
    return scene.on(scene.grid.upright(scene.grid.pixel_size if max(sides) > SQUARE_ENOUGH * min(sides) else None))


def _split(
    chips: list[Chip], val_chips: list[Chip], settings: TrainSettings, start: Model | None
) -> tuple[list[Cell], list[Cell]]:
    scan = partial(dataset.scan, needs_class=not (start and can_rehearse(start.description)))
    every = dataset.settled(chips + val_chips)
    val_chips = every[len(chips) :]
    cells = scan(every[: len(chips)])
    if val_chips:
        held = scan([chip for chip in val_chips if chip.clean] or val_chips)
    else:
        held = dataset.hold_out(cells, settings.holdout, settings.seed)
    training = dataset.apart_from(cells, held)
    if dropped := len(cells) - len(training) - (0 if val_chips else len(held)):
        warn("%d blocks overlap the validation ground and were left out of training.", dropped)
    return training, held


def _untrained(
    training: list[Cell], held: list[Cell], settings: TrainSettings, start: Model | None
) -> tuple[Network, Description]:
    classes = dataset.classes_in(training + held)
    if start:
        return _continued(start, classes, settings)
    optional = [band_name(name) for name in settings.optional_bands]
    inputs = fit_inputs(_sample_places(training), optional, contrast=False)
    architecture = Architecture(
        name=settings.network,
        uncertainty=settings.uncertainty,
        widths=widths_of(settings.network, settings.levels),
        inputs=inputs.channels,
        outputs=len(classes),
        dropout=settings.dropout,
    )
    sides = [side for cell in training if cell.chip.scene.grid.crs for side in cell.chip.scene.grid.pixel_sides]
    pixel_size = (min(sides), max(sides) * settings.coarsest) if sides else None
    description = Description(network=architecture, inputs=inputs, classes=tuple(classes), pixel_size=pixel_size)
    return Network.seeded(architecture, settings.seed), description


def _sample_places(cells: list[Cell]) -> list[tuple[Scene, Window]]:
    """A square around a labelled pixel of each cell, from which to find the bands' scaling."""
    places = []
    for cell in cells:
        for row, col in cell.anchors[:1].tolist():
            top = cell.window.row + row - SAMPLE_PX // 2
            left = cell.window.col + col - SAMPLE_PX // 2
            places.append((cell.chip.scene, Window(top, left, SAMPLE_PX, SAMPLE_PX)))
    return places


def _continued(start: Model, classes: list[str], settings: TrainSettings) -> tuple[Network, Description]:
    """The model's own network, bands and scaling. Outputs that only `refine` trains are dropped."""
    old = start.description
    if not set(classes) <= set(old.classes) and not len(classes) == len(old.classes) == 1:
        raise InputError(f"The model knows the classes {', '.join(old.classes)}; the labels have {', '.join(classes)}.")
    for name, own in (("network", old.network.name), ("uncertainty", old.network.uncertainty)):
        if name in settings.model_fields_set and getattr(settings, name) != own:
            raise InputError(f"The model to start from has --{name} {own}, which training cannot change.")
    architecture = old.network.model_copy(update={"outputs": len(old.classes)})
    network = Network(architecture)
    weights = copy.deepcopy(start.network.state_dict())
    kept = network.head.conv.out_channels
    network.load_state_dict({name: t[:kept] if name.startswith("head.") else t for name, t in weights.items()})
    return network, old.model_copy(update={"network": architecture, "traces": False})
