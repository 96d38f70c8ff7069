"""The reports of ``train``, ``flood`` and ``evaluate``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from plumbmap.models.model import Model
from plumbmap.networks.sampling import Predictor
from plumbmap.report import palette
from plumbmap.report.html import Section, chart, reliability, write_page
from plumbmap.report.pictures import coloured, painter, strip
from plumbmap.report.render import data_url
from plumbmap.report.sheet import Sheet
from plumbmap.training.crops import Batch
from plumbmap.training.dataset import Cell


def training(path: Path, run: Mapping[str, Any], model: Model, held: Sequence[Cell]) -> None:
    summary, description = run["summary"], model.description
    calibration, predictor = description.full.calibration, Predictor(model.network, len(description.classes), 4)
    examples = []
    for cell in sorted(held, key=lambda cell: -cell.share)[:: len(held) // 4 + 1]:
        patch = cell.patch(description.inputs, description.classes)
        logit = predictor.logits(Batch.of(patch).image)[0].logsumexp(0)
        p = (calibration.slope * logit + calibration.offset).sigmoid().numpy()
        extent = np.digitize(p, calibration.thresholds(0.9))
        labels = np.where(patch.weight, 3 * patch.target.max(0), 5)
        pictures = [coloured(codes, palette.EXTENT) for codes in (labels, extent)]
        image = painter(cell.chip.scene, cell.window)(cell.window)
        examples.append((f"{cell.chip.scene.label}: image, labels, extents", data_url(strip([image, *pictures], 200))))
    curves = chart(
        "Loss", "step", summary["history"], "step", {"loss": "training", "held_out_loss": "held-out log loss"}
    )
    cards = {
        "IoU on held-out ground": summary["held_out"]["iou"], "steps": summary["steps"],
        "blocks trained on": summary["training_blocks"], "blocks held out": len(held),
    }  # fmt: skip
    note = "The held-out ground chose the weights and the calibration, so its scores flatter a little."
    sections = [
        Section("Training", note, charts=[curves, reliability(summary["held_out"]["reliability"])]),
        Section("Held-out examples", pictures=examples),
    ]
    write_page(path, f"Model of {', '.join(description.classes)}", run, cards, sections)


def mapping(folder: Path, run: Mapping[str, Any], sheet: Sheet) -> None:
    total = sheet.areas[0]
    cards = {
        name.replace("_km2", ", km²").replace("_px", ", px"): value
        for name, value in total.items()
        if name.startswith(("minimum", "best", "maximum", "unobserved"))
    }
    pictures = []
    for name, caption in (
        ("map", "For the field: map.pdf"),
        ("map_confidence", "For coordinators: map_confidence.pdf"),
    ):
        with Image.open(folder / f"{name}.png") as image:
            pictures.append((caption, data_url(image.resize((1280, 905)))))
    meaning = (
        f"On the model's held-out ground the maximum extent held {run['settings']['certainty']:.0%} of the true class, "
        "and 95% of the minimum extent was the true class. A single scene can do worse. "
        f"{run['summary']['unfamiliar_share']:.0%} of this scene looks unlike the training data."
    )
    sections = [
        Section("Maps", sheet.cautions[-1], pictures=pictures),
        Section("Areas", meaning, sheet.areas),
        Section("Sources", " ".join(sheet.sources)),
    ]
    write_page(folder / "report.html", sheet.title, run, cards, sections)


def evaluation(path: Path, run: Mapping[str, Any], cases: Sequence[tuple[str, np.ndarray]]) -> None:
    summary = run["summary"]
    scalars = {name: value for name, value in summary.items() if not isinstance(value, dict | list)}
    rows = [{"score": name, "all": value} for name, value in scalars.items()]
    if "clean" in summary:
        rows = [row | {"clean chips": summary["clean"][row["score"]]} for row in rows]
    sections = [Section("Scores", rows=rows)]
    if "reliability" in summary:
        key = " ".join(map("{}: {}.".format, ("Grey", "Blue", "Brown", "Orange"), palette.CASE_LABELS))
        pictures = [(name, data_url(coloured(codes, palette.CASES), "png")) for name, codes in cases]
        sections[:0] = [
            Section("Calibration", charts=[reliability(summary["reliability"])]),
            Section("The four cases", key, summary["classes"], pictures=pictures),
        ]
    headline = [name for name in ("iou", "f1", "ece", "avu", "auroc", "error", "p95", "coverage") if name in scalars]
    write_page(path, "Evaluation", run, {name: scalars[name] for name in headline}, sections)
