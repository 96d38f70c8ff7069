"""The models that come with the package."""

from __future__ import annotations

from pathlib import Path

from plumbmap.models.model import Model

STARTER = Path(__file__).parent / "weights" / "water.safetensors"


def model_source(model: str | Path | Model) -> Path | Model:
    if isinstance(model, Model):
        return model
    path = STARTER if model == "starter" else Path(model)
    return path / "model.safetensors" if path.is_dir() else path
