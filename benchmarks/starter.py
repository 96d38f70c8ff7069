"""The recipe of the starter water model.

    python benchmarks/starter.py DATA/water/train.csv OUT

It never reads val.csv. Stopping and calibration use clean chips held out of train.csv.
"""

import logging
import sys
from dataclasses import replace

import plumbmap
from plumbmap.workflows.results import STARTER

RECIPE = {"steps": 9000, "levels": 5, "holdout": 0.1, "patience": 12, "optional_bands": ["VH"], "coarsest": 3}
CREDIT = "Model trained on Sen1Floods11 (Bonafilia, Tellman, Anderson and Issenberg 2020; Copernicus Sentinel-1 data)."

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    model = plumbmap.train(sys.argv[1], out=sys.argv[2], **RECIPE).model
    description = model.description.model_copy(update={"classes": ("water",), "credit": CREDIT})
    replace(model, description=description).save(STARTER)
