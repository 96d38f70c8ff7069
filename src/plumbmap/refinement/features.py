"""Deciding what the labels are, and so what to see them with."""

import geopandas as gpd
import numpy as np
import shapely

from plumbmap.errors import InputError
from plumbmap.io.placement import parts_in_pixels
from plumbmap.io.vectors import matching, require_writable
from plumbmap.models.model import Model
from plumbmap.models.packaged import FEATURE_MODELS, FeatureModel
from plumbmap.notices import warn
from plumbmap.refinement.plan import Plan, plan_with
from plumbmap.refinement.streams.method import StreamPlan
from plumbmap.scenes.scene import Scene
from plumbmap.settings import RefineSettings

MOSTLY = 0.9
"""A layer is of lines, or of polygons, if this share of its length is."""
LARGEST_BUILDING_M2 = 20_000
SMALLEST_FIELD_M2 = 600
"""Limits on the median area of a layer's polygons. Between them both models are tried."""
CLOSER_PX = 1.0
"""Labels near both a road and a stream are roads if they are closer to the road by this much."""
MAX_FEATURES = 1_000_000
"""On the image or not. So many take 3.4 GiB."""
OWN_TRAINING = ("network", "uncertainty", "dropout", "schedule", "class_field")
"""Settings that only a network of the job's own can follow."""


def make_plan(scene: Scene, frame: gpd.GeoDataFrame, label: str, settings: RefineSettings, given: Model | None) -> Plan:
    """The plan with the user's model; else with a packaged one or the flow of water, if that explains the labels."""
    if len(frame) > MAX_FEATURES:
        raise InputError(f"{label} has {len(frame):,} features; the limit is {MAX_FEATURES:,}. Clip it to the image.")
    require_writable(frame, label)
    if settings.method == "field" and settings.feature == "stream":
        return _for_streams(plan_with(scene, frame, label, settings, given))
    if given or settings.method != "field" or settings.feature == "other":
        return plan_with(scene, frame, label, settings, given)
    defaults = RefineSettings()
    if settings.feature == "auto" and any(getattr(settings, n) != getattr(defaults, n) for n in OWN_TRAINING):
        return plan_with(scene, frame, label, settings, None)
    plans = (plan_with(scene, frame, label, settings, model) for model in _candidates(scene, frame, label, settings))
    packaged = next((plan for plan in plans if plan.given and plan.given.look.recognised), None)
    if settings.feature != "auto" and not packaged:
        warn("No packaged model sees these labels as %ss, so the run learns from the labels alone.", settings.feature)
    if packaged and (settings.feature != "auto" or scene.terrain() is None):
        return packaged
    plain = plan_with(scene, frame, label, settings, None)
    if settings.feature == "auto" and _can_flow(plain):
        streams = StreamPlan.of(plain)
        if streams.recognised and not (packaged and _road_is_closer(packaged, streams)):
            return streams
    return packaged or plain


def _for_streams(plan: Plan) -> Plan:
    if _can_flow(plan):
        return StreamPlan.of(plan)
    if plan.model is None and not plan.layout.roles.locked.all():
        warn(
            "Streams are routed only where they are lines that may bend, on a DEM, so the run learns from the labels "
            "alone. A DEM is added with --band elevation=FILE."
        )
    return plan


def _can_flow(plan: Plan) -> bool:
    """Whether there is a DEM, and most of what may move on it is lines that may bend."""
    layout = plan.layout
    stations = layout.stations[layout.visible & ~layout.trusted]
    bends = ~layout.paths.is_ring[stations.path] & (layout.group[stations.path] < 0)
    return plan.scene.terrain() is not None and stations.stretch @ bends > stations.stretch.sum() / 2


def _road_is_closer(road: Plan, streams: StreamPlan) -> bool:
    """Roads run beside streams, so both may be seen. A "road" that lies in the thalweg is the stream."""
    assert road.given
    offset = road.given.look.fits[0][0].estimate.offset[road.studied.visible]
    return np.abs(offset).mean() * road.pixel_size < (streams.look.distance - CLOSER_PX) * streams.pixel_size


def _candidates(scene: Scene, frame: gpd.GeoDataFrame, label: str, settings: RefineSettings) -> list[FeatureModel]:
    """The packaged models that suit the labels' geometry and the scene's bands and pixels."""
    parts, _ = parts_in_pixels(frame[~matching(frame, settings.follow)], label, scene)
    length = np.bincount(shapely.get_dimensions(parts), shapely.length(parts), 3)
    kinds = {band.kind for band in scene.bands}
    pixel_size = scene.grid.pixel_size if scene.grid.crs else 0.0
    models = [
        model
        for model in FEATURE_MODELS
        if length[model.dimension] > MOSTLY * length.sum() and model.reads in kinds and pixel_size <= model.coarsest
    ]
    if settings.feature != "auto":
        return [model for model in models if model.feature == settings.feature]
    if length[2] and pixel_size:
        area = np.median(shapely.area(parts[shapely.get_dimensions(parts) == 2])) * pixel_size**2
        unlike = {"building": area > LARGEST_BUILDING_M2, "field": area < SMALLEST_FIELD_M2}
        models = [model for model in models if not unlike.get(model.feature)]
    return models
