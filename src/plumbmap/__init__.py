"""Maps that know how wrong they are.

The public names are imported on first use, so that ``import plumbmap`` loads neither torch nor GDAL.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from plumbmap.errors import InputError

if TYPE_CHECKING:
    from plumbmap.model import Model
    from plumbmap.workflows.compare import compare
    from plumbmap.workflows.demo import demo
    from plumbmap.workflows.evaluate import evaluate
    from plumbmap.workflows.flood import flood
    from plumbmap.workflows.inspect import inspect
    from plumbmap.workflows.lazy import predict_lazy
    from plumbmap.workflows.predict import predict
    from plumbmap.workflows.refine import refine
    from plumbmap.workflows.train import train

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
    home = {"Model": "model", "predict_lazy": "workflows.lazy"}.get(name, f"workflows.{name}")
    return getattr(import_module(f"plumbmap.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "synthetic", "__version__"]
