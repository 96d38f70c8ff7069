"""Maps that know how wrong they are.

The public names are imported on first use, so that ``import plumbmap`` loads neither torch nor GDAL.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plumbmap.errors import InputError

if TYPE_CHECKING:
    from plumbmap.api.compare import compare
    from plumbmap.api.demo import demo
    from plumbmap.api.evaluate import evaluate
    from plumbmap.api.flood import flood
    from plumbmap.api.inspect import inspect
    from plumbmap.api.lazy import predict_lazy
    from plumbmap.api.predict import predict
    from plumbmap.api.refine import refine
    from plumbmap.api.train import train
    from plumbmap.models.model import Model

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Model",
    "compare",
    "demo",
    "evaluate",
    "flood",
    "inspect",
    "predict",
    "predict_lazy",
    "refine",
    "train",
]


def __getattr__(name: str) -> Any:
    if name == "synthetic":
        return import_module("plumbmap.synthetic")
    if name not in __all__:
        raise AttributeError(f"module 'plumbmap' has no attribute {name!r}")
    home = {"Model": "models.model", "predict_lazy": "api.lazy"}.get(name, f"api.{name}")
    return getattr(import_module(f"plumbmap.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "synthetic", "__version__"]
