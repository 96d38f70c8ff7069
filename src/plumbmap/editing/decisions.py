"""Reading an editor's decisions: a table, or an edited copy of the refined layer."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from plumbmap.editing.corrected import Corrected
from plumbmap.editing.pairs import origins_of
from plumbmap.editing.vertices import outlines
from plumbmap.errors import InputError
from plumbmap.files import split_layer
from plumbmap.grid import crs_name, same_crs
from plumbmap.io.tables import is_table, read_cells
from plumbmap.io.vectors import crs_of, free_name, geometries, label_of, layers_of, read_vectors
from plumbmap.io.vectors.frames import FEATURE_ID
from plumbmap.notices import warn

ACCEPT = "accept"
REJECT = "reject"
EDITED = "edited"
WORDS = {"": "", ACCEPT: ACCEPT, "accepted": ACCEPT, REJECT: REJECT, "rejected": REJECT, EDITED: EDITED}
MOST_LISTED = 8
UNTOUCHED_PX = 0.01
"""Saving in a text format rounds the coordinates, which is no edit."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """One entry for each row of the run."""

    words: np.ndarray
    """``accept``, ``reject``, ``edited``, or empty."""
    shapes: np.ndarray
    """As edited, or else as refined."""
    fields: pd.DataFrame
    """The user's fields that the editor changed or added."""


def read_decisions(source: str | Path | pd.DataFrame, corrected: Corrected) -> Decisions:
    """The decisions of ``source``, laid over those that the run already has."""
    if is_table(source):
        decisions = _from_table(read_cells(Path(str(source)), "decision"), label_of(source), corrected)
    elif isinstance(source, pd.DataFrame) and not isinstance(source, gpd.GeoDataFrame):
        decisions = _from_table(source, "the table", corrected)
    else:
        decisions = _from_copy(_read_copy(source), label_of(source), corrected)
    earlier = corrected.decisions
    if (regretted := (earlier == REJECT) & (decisions.words == ACCEPT)).any():
        raise InputError(
            f"{corrected.label} has already put back {listed(np.flatnonzero(regretted))}. To accept the correction "
            "after all, review the run that came before it."
        )
    stands = (decisions.words == "") | ((earlier == EDITED) & (decisions.words == ACCEPT))
    return Decisions(np.where(stands, earlier, decisions.words), decisions.shapes, decisions.fields)


def listed(rows: np.ndarray) -> str:
    """Rows from 0 as the user numbers them, for messages."""
    numbers = ", ".join(str(row + 1) for row in rows[:MOST_LISTED])
    more = f" and {len(rows) - MOST_LISTED:,} more" if len(rows) > MOST_LISTED else ""
    return f"feature {numbers}" if len(rows) == 1 else f"features {numbers}{more}"


def _from_table(table: pd.DataFrame, label: str, corrected: Corrected) -> Decisions:
    table = table.rename(columns=lambda name: str(name).lower())
    if any(list(table.columns).count(name) != 1 for name in ("feature", "decision")):
        raise InputError(f"{label} needs the columns feature and decision, once each; it has {', '.join(table)}.")
    if "run" in table and (others := set(_text(table["run"])) - {"", corrected.identity}):
        raise InputError(
            f"{label} was saved from the report of another run ({min(others)[:40]}; {corrected.label} is "
            f"{corrected.identity}). Give that run's folder, or decide again in this run's report.html."
        )
    given = pd.DataFrame({"row": _rows(table["feature"], label, corrected), "word": _words(table["decision"], label)})
    given = given[given["word"] != ""].drop_duplicates()
    if given.empty:
        raise InputError(f"{label} holds no decision. Write accept or reject beside each feature that is decided.")
    if len(twice := given.loc[given["row"].duplicated(), "row"]):
        raise InputError(f"{label} has two different decisions for {listed(twice.to_numpy())}. Keep one.")
    words = np.full(len(corrected.refined), "", object)
    words[given["row"]] = given["word"]
    return Decisions(words, corrected.shapes("refined"), corrected.refined[[]])


def _text(values: pd.Series) -> pd.Series:
    return values.astype("string").fillna("").str.strip().str.lower()


def _words(values: pd.Series, label: str) -> np.ndarray:
    text = _text(values)
    if len(unknown := text[~text.isin(WORDS)]):
        raise InputError(f"{label} has the decision {unknown.iloc[0][:40]!r}. Write accept or reject, or nothing.")
    return text.map(WORDS).to_numpy(object)


def _rows(features: pd.Series, label: str, corrected: Corrected) -> np.ndarray:
    count = len(corrected.refined)
    numbers = pd.to_numeric(features, errors="coerce").astype(float)
    if len(unknown := features[~numbers.isin(np.arange(count) + 1)]):
        raise InputError(
            f"{label} names the feature {str(unknown.iloc[0])[:40]!r}, but {corrected.label} has the features 1 to "
            f"{count:,}. Check that it belongs to this run; features count rows from 1."
        )
    return numbers.to_numpy(int) - 1


def _read_copy(source: object) -> gpd.GeoDataFrame:
    has_refined = isinstance(source, str | Path) and "refined" in layers_of(split_layer(source)[0])
    return read_vectors(source, "refined" if has_refined else None)


def _from_copy(copy: gpd.GeoDataFrame, label: str, corrected: Corrected) -> Decisions:
    refined = corrected.refined
    if not same_crs(crs_of(copy), crs_of(refined)):
        raise InputError(
            f"{label} is in {crs_name(crs_of(copy))}, but {corrected.label} is in {crs_name(crs_of(refined))}. "
            "Edit a copy of this run's refined.gpkg, in its own CRS."
        )
    copy = _by_row(copy, label, corrected)
    rows = copy.index.to_numpy()
    if len(rows) < len(refined):
        lacking = listed(np.setdiff1d(np.arange(len(refined)), rows))
        warn("%s lacks %s. What it lacks stays as refined, undecided: review deletes nothing.", label, lacking)
    shapes = corrected.shapes("refined")
    shapes[rows] = geometries(copy)
    edited = _edited(shapes, label, corrected)
    column = _decision_field(copy, corrected)
    words = np.full(len(refined), "", object)
    if column:
        words[rows] = _words(copy[column], label)
    if (both := edited & (words == REJECT) & (corrected.decisions != REJECT)).any():
        warn("%s both edits and rejects %s. The edit is dropped.", label, listed(np.flatnonzero(both)))
    words[edited & ~both] = EDITED
    fields = _changed_fields(copy.drop(columns=[column] if column else []), corrected)
    if (words == "").all() and fields.empty:
        raise InputError(f"{label} holds no decision and no edit. Add a text field decision, with accept or reject.")
    return Decisions(words, np.where(edited, shapes, corrected.shapes("refined")), fields)


def _by_row(copy: gpd.GeoDataFrame, label: str, corrected: Corrected) -> gpd.GeoDataFrame:
    """The copy, indexed by the run's rows. Its feature ids say which, and the run's own figures must bear that out."""
    key = copy.attrs.get(FEATURE_ID)
    if isinstance(key, str) and key in copy and key not in corrected.refined:
        rows = copy[key].to_numpy(int) - 1
        copy = copy.drop(columns=key)
    else:
        rows = np.asarray(copy.index) if pd.api.types.is_integer_dtype(copy.index) else np.arange(len(copy))
    names = [corrected.summary["fields"][name] for name in ("shift_max", "sigma")]
    advice = f"Edit a copy of the refined.gpkg of {corrected.label}, and keep its fid and the fields that refine added."
    if not set(names) <= set(copy.columns):
        raise InputError(f"{label} has no fields {' and '.join(names)}, so it is no copy of this run's layer. {advice}")
    known = (rows >= 0) & (rows < len(corrected.refined))
    theirs = copy[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)[known]
    differs = ~np.isclose(theirs, corrected.refined[names].to_numpy(float)[rows[known]], equal_nan=True).all(1)
    if differs.any():
        raise InputError(
            f"{label} comes from another run, or its rows were renumbered: {' and '.join(names)} differ in "
            f"{listed(rows[known][differs])}. {advice}"
        )
    if not known.all():
        raise InputError(
            f"{label} has {listed(rows[~known])}, but {corrected.label} has the features 1 to "
            f"{len(corrected.refined):,}. Add or split features after the review."
        )
    return copy.set_axis(rows)


def _edited(shapes: np.ndarray, label: str, corrected: Corrected) -> np.ndarray:
    """The rows whose shapes the run did not make."""
    original = corrected.shapes("original")
    is_drawn = shapely.get_num_coordinates(shapes) > 0
    if (unlike := is_drawn != (shapely.get_num_coordinates(original) > 0)).any():
        raise InputError(f"{label} empties or first draws {listed(np.flatnonzero(unlike))}. Do that after the review.")
    plane = corrected.plane
    now, then = (shapely.get_coordinates(each) for each in (shapes, corrected.shapes("refined")))
    counts, former_counts = (shapely.get_num_coordinates(each) for each in (shapes, corrected.shapes("refined")))
    same = counts == former_counts
    step = plane.pixels(now[np.repeat(same, counts)]) - plane.pixels(then[np.repeat(same, former_counts)])
    rows = np.repeat(np.flatnonzero(same), counts[same])
    edited = ~same
    edited[rows[np.linalg.norm(step, axis=1) > UNTOUCHED_PX]] = True
    edited[_edited_in_place(corrected)] = True
    return edited


def _edited_in_place(corrected: Corrected) -> np.ndarray:
    """Rows of the run's own file with a vertex that no link leads to, and that is not on the original either."""
    plane = corrected.plane
    paths = plane.paths(corrected.shapes("refined"))
    unlinked = (origins_of(paths.xy, plane, corrected.link_ends) == paths.xy).all(1)
    rows = paths.row[paths.path[unlinked]]
    original = plane.shapes(corrected.shapes("original"))
    strays = ~shapely.dwithin(outlines(original)[rows], shapely.points(paths.xy[unlinked]), 2 * plane.tolerance)
    return rows[strays & (corrected.decisions[rows] != EDITED)]


def _decision_field(copy: gpd.GeoDataFrame, corrected: Corrected) -> str | None:
    """Where the labels had a field named decision, a second one comes first."""
    original = corrected.layers["original"]
    columns = {str(name).lower(): name for name in copy.columns}
    if found := columns.get(free_name("decision", original.columns)):
        return found
    own = columns.get("decision")
    return own if own and _text(copy[own]).isin(WORDS).all() else None


def _changed_fields(copy: gpd.GeoDataFrame, corrected: Corrected) -> pd.DataFrame:
    refined = corrected.refined
    ours = {*corrected.summary["fields"].values(), copy.geometry.name}
    changed = {}
    for name in [name for name in copy.columns if name not in ours]:
        if name not in refined:
            changed[name] = copy[name].reindex(refined.index)
        elif not copy[name].astype("string").equals(refined[name].iloc[copy.index].astype("string")):
            changed[name] = pd.concat([copy[name], refined[name].drop(copy.index)]).sort_index()
    return pd.DataFrame(changed, index=refined.index)
