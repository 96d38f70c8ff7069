"""The sentences that open the review page: whether the run worked, what moved, and what to distrust."""

import numpy as np

from plumbmap.editing.corrected import Corrected
from plumbmap.formatting import text

NOUNS = {"road": "roads", "stream": "streams", "building": "buildings", "field": "fields"}
HOW = {
    "shift": "all by one shift",
    "sheet": "by a shift that varies smoothly",
    "detail": "each to where the image shows it",
}
NOT_LOOKED_FOR = ("locked", "outside image", "rejected", "edited")
DOUBTS = {
    "no evidence": "that could not be seen in the image",
    "at limit": "that stopped at the largest allowed shift",
    "outside image": "outside the image",
}


def verdict(corrected: Corrected) -> list[str]:
    """A sentence on the outcome, and then those on what to distrust."""
    summary = corrected.summary
    noun = NOUNS.get(summary.get("feature", ""), "features")
    if not summary["learnt"]:
        return [
            f"The run did not work: it could not find these {noun} in the image.",
            *_decided(corrected),
            "Distrust every position: nothing was checked. See that the image shows these features and this place.",
        ]
    return [_outcome(corrected, noun), *_decided(corrected), _distrust(corrected)]


def _outcome(corrected: Corrected, noun: str) -> str:
    summary = corrected.summary
    unit = "\N{NO-BREAK SPACE}" + summary["unit"]
    band = f"The 95% band is typically {summary['band_half_width']:.1f}{unit} either side."
    moved = corrected.ours("shift_max") > 0
    if not moved.any():
        return f"Nothing moved: the run found these {noun} in the image, but no error that it could be sure of. {band}"
    looked_for = ~np.isin(corrected.ours("status"), NOT_LOOKED_FOR)
    mostly_unseen = (corrected.ours("status") == "no evidence").sum() > looked_for.sum() / 2
    how = HOW.get(summary.get("correction", ""))
    usual = np.median(corrected.ours("shift_mean")[moved])
    return (
        f"The run worked{' only in part' if mostly_unseen else ''}: {text(int(moved.sum()))} of "
        f"{text(len(moved))} {noun} moved{f', {how}' if how else ''}, typically by {usual:.1f}{unit} and at most by "
        f"{corrected.ours('shift_max').max():.1f}{unit}. {band}"
    )


def _decided(corrected: Corrected) -> list[str]:
    summary = corrected.summary
    sentences = []
    if "joined" in summary:
        sentences.append(f"Bent to meet the neighbouring sheets: {text(summary['joined'])}.")
    if "decisions" in summary:
        names = {"accept": "accepted", "reject": "put back"}
        counts = [f"{text(count)} {names.get(word, word)}" for word, count in summary["decisions"].items()]
        sentences.append(f"After review: {', '.join(counts)}; {text(summary['bent'])} bent to keep junctions.")
    return sentences


def _distrust(corrected: Corrected) -> str:
    summary = corrected.summary
    status = summary["status"]
    doubts = [f"{text(int(status[name]))} {phrase}" for name, phrase in DOUBTS.items() if status.get(name)]
    looked_for = ~np.isin(corrected.ours("status"), NOT_LOOKED_FOR)
    seen = corrected.seen[looked_for[corrected.layers["stations"]["feature"].to_numpy(int) - 1]]
    if len(seen) and (unseen := round(100 * (1 - seen.mean()))):
        doubts.append(f"the dashed stretches ({unseen}% of the length), which could not be seen")
    faults = [f"{name.replace('_', ' ')}: {count}" for name, count in summary["network"]["changes"].items() if count]
    if faults:
        doubts.append(f"the places that fail the network check ({', '.join(faults)})")
    if not doubts:
        return "Nothing stands out to distrust; the list starts with the least sure."
    return f"Distrust {'; '.join(doubts)}."
