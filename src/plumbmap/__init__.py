"""Maps that know how wrong they are.

The public names are imported on first use, so that ``import plumbmap`` loads neither torch nor GDAL.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from plumbmap.errors import InputError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from plumbmap import synthetic as synthetic
    from plumbmap import tutorial as tutorial
    from plumbmap.api.apply import apply
    from plumbmap.api.compare import compare
    from plumbmap.api.demo import demo
    from plumbmap.api.evaluate import evaluate
    from plumbmap.api.flood import flood
    from plumbmap.api.inspect import Inspection, inspect
    from plumbmap.api.lazy import predict_lazy
    from plumbmap.api.options import (
        ApplyOptions,
        CompareOptions,
        DemoOptions,
        EvaluateOptions,
        FloodOptions,
        PredictOptions,
        RefineOptions,
        ReviewOptions,
        TrainOptions,
    )
    from plumbmap.api.predict import predict
    from plumbmap.api.refine import refine
    from plumbmap.api.results import ApplyResult, Prediction, RefineResult, TrainResult
    from plumbmap.api.review import review
    from plumbmap.api.train import train
    from plumbmap.models.model import Model
    from plumbmap.runs.result import Result
    from plumbmap.runs.summaries import (
        ApplySummary,
        CompareSummary,
        DemoSummary,
        EvaluateSummary,
        MapSummary,
        RefineSummary,
        TrainSummary,
    )
    from plumbmap.settings import (
        CompareSettings,
        DemoSettings,
        EvaluateSettings,
        FloodSettings,
        PredictSettings,
        RefineSettings,
        TrainSettings,
    )
    from plumbmap.settings.editing import ApplySettings, ReviewSettings

__all__ = [
    "ApplyOptions",
    "ApplyResult",
    "ApplySettings",
    "ApplySummary",
    "CompareOptions",
    "CompareSettings",
    "CompareSummary",
    "DemoOptions",
    "DemoSettings",
    "DemoSummary",
    "EvaluateOptions",
    "EvaluateSettings",
    "EvaluateSummary",
    "FloodOptions",
    "FloodSettings",
    "InputError",
    "Inspection",
    "MapSummary",
    "Model",
    "PredictOptions",
    "PredictSettings",
    "Prediction",
    "RefineOptions",
    "RefineResult",
    "RefineSettings",
    "RefineSummary",
    "Result",
    "ReviewOptions",
    "ReviewSettings",
    "TrainOptions",
    "TrainResult",
    "TrainSettings",
    "TrainSummary",
    "apply",
    "compare",
    "demo",
    "evaluate",
    "flood",
    "inspect",
    "predict",
    "predict_lazy",
    "refine",
    "review",
    "train",
]
_MODULES = {
    "ApplyResult": "api.results",
    "ApplySettings": "settings.editing",
    "Inspection": "api.inspect",
    "Model": "models.model",
    "Prediction": "api.results",
    "RefineResult": "api.results",
    "Result": "runs.result",
    "ReviewSettings": "settings.editing",
    "TrainResult": "api.results",
    "predict_lazy": "api.lazy",
}
_GENERATORS = ("synthetic", "tutorial")
_MODULES_BY_ENDING = {"Options": "api.options", "Settings": "settings", "Summary": "runs.summaries"}


def _load(name: str) -> object:
    if name in _GENERATORS:
        return import_module(f"plumbmap.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'plumbmap' has no attribute {name!r}")
    by_ending = [module for ending, module in _MODULES_BY_ENDING.items() if name.endswith(ending)]
    module = _MODULES.get(name, by_ending[0] if by_ending else f"api.{name}")
    return getattr(import_module(f"plumbmap.{module}"), name)


if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return [*__all__, *_GENERATORS, "__version__"]
