"""The settings of the commands that follow `refine`."""

from typing import Literal

from plumbmap.settings.base import Group, Settings, option


class DeliverySettings(Settings):
    """How moved features are handed back."""

    format: Literal["same", "gpkg", "shp", "geojson", "gdb", "parquet"] = option(
        Group.OUTPUTS, "same", "Also write the features, with only their own fields, in this format. same: the input's."
    )


class ReviewSettings(DeliverySettings):
    """The settings of `review`."""


class ApplySettings(DeliverySettings):
    """The settings of `apply`."""

    layer: str | None = option(Group.MAIN, None, "Layer of the vector file, where it has several.")
