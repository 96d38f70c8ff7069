"""The report of ``evaluate``."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from plumbmap.report import palette
from plumbmap.report.charts import reliability
from plumbmap.report.html import Section, write_page
from plumbmap.report.pictures import coloured
from plumbmap.report.render import data_url
from plumbmap.runs.record import Record
from plumbmap.runs.summaries import EvaluateSummary

HEADLINE = ("iou", "f1", "ece", "avu", "auroc", "error", "p95", "coverage")


def write_evaluation_report(path: Path, run: Record[EvaluateSummary], cases: Sequence[tuple[str, np.ndarray]]) -> None:
    """The scores and, for a map, its reliability and ``cases``: captioned pieces of the map of the four cases."""
    summary = run["summary"]
    scores = {name: value for name, value in summary.items() if not isinstance(value, dict | list)}
    clean: Mapping[str, object] = summary.get("clean", {})
    rows = [{"score": name, "all": value} for name, value in scores.items()]
    if clean:
        rows = [row | {"clean chips": clean[name]} for name, row in zip(scores, rows)]
    sections = []
    if "reliability" in summary:
        pictures = [(caption, data_url(coloured(codes, palette.CASES), "png")) for caption, codes in cases]
        sections.append(Section("Calibration", charts=[reliability(summary["reliability"])]))
        sections.append(Section("The four cases", palette.CASES_KEY, summary["classes"], pictures=pictures))
    sections.append(Section("Scores", rows=rows))
    cards = {name: scores[name] for name in HEADLINE if name in scores}
    write_page(path, "Evaluation", run, cards, sections)
