"""Speed and memory, side by side with bare networks and with bayesian-torch. Run it with nothing else running.

The peer is installed by ``pip install --no-deps bayesian-torch``: its requirements bring torchvision.
"""

import copy
import json
import time

import numpy as np
import rasterio
import torch
from common import arguments, best_of, case, chips, flags, show, timed

import plumbmap
from plumbmap import synthetic
from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.networks.architectures import widths_of
from plumbmap.networks.layers import Layer
from plumbmap.networks.network import Architecture, Network


def clock(work, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


@torch.inference_mode()
def seconds_per_mpx(network):
    """Bare forward passes, with no reading, halo or writing: the best of three runs of 32 Mpx at each of two sizes."""
    network, times = network.eval().to(memory_format=torch.channels_last), []
    for side in (512, 1024) * 3:
        image = torch.randn(1, network.architecture.inputs, side, side)
        network(image)
        times.append(clock(lambda image=image: network(image), 2**25 // side**2) / side**2 * 1e6)
    return min(times)


def peer(network):
    """The same network with bayesian-torch's variational convolutions."""
    from bayesian_torch.layers import Conv2dReparameterization

    class Unit(torch.nn.Module):
        def __init__(self, layer: Layer):
            super().__init__()
            conv = layer.conv
            self.conv = Conv2dReparameterization(
                conv.in_channels, conv.out_channels, conv.kernel_size[0], padding=conv.padding[0]
            )
            self.norm, self.cell = layer.norm, layer.cell

        def forward(self, x):
            if self.cell > 1:
                x = torch.nn.functional.pixel_unshuffle(x, self.cell).contiguous(memory_format=torch.channels_last)
            x = self.conv(x, return_kl=False)
            return x if self.norm is None else self.norm(x).relu_()

    return copy.deepcopy(network, {id(layer): Unit(layer) for layer in network.layers()})


def mosaic(given, width, height):
    """Real chips laid side by side, as scaled bytes."""
    path = given.out / f"scene_{width}.tif"
    if not path.exists():
        images = [rasterio.open(name).read() for name in chips(given.shared, "val").image]
        place = rasterio.Affine(10, 0, 400_000, 0, -10, 5_000_000)
        with rasterio.open(
            path,
            "w",
            "GTiff",
            width,
            height,
            2,
            "EPSG:32631",
            place,
            "uint8",
            255,
            tiled=True,
            blockxsize=512,
            blockysize=512,
        ) as file:
            file.descriptions, file.scales, file.offsets = ("VV", "VH"), (0.25, 0.25), (-30, -30)
            for i, (_, window) in enumerate(file.block_windows()):
                file.write(images[i % len(images)][:, : window.height, : window.width], window=window)
    return path


def of_kind(path, **changes):
    """The starter's description on another network. Its weights are random, which does not change the time."""
    description = Model.load(STARTER).description
    architecture = description.network.model_copy(update=changes)
    Model(description.model_copy(update={"network": architecture}), Network(architecture)).save(path)
    return path


def command(given, name, *words, repeats=3):
    out = ("-o", given.out / name, "--overwrite") * (name != "inspect")
    return best_of([timed("-m", "plumbmap", name, *words, *out) for _ in range(repeats)])


def both_ways(given, name, *paths, repeats=3, **options):
    """Through the command line, then through Python with the libraries loaded."""
    cost, function = command(given, name, *paths, *flags(options), repeats=repeats), getattr(plumbmap, name)
    options |= {} if name == "inspect" else {"out": None}
    api = min(clock(lambda: function(*paths, **options)) for _ in range(repeats))
    show(" ".join([name, *(path.name for path in paths)]), cost | {"API": round(api, 1)})


def mapped(given, scene, repeats=3):
    for name in ("predict", "flood"):
        both_ways(given, name, scene, model="starter", repeats=repeats)


def bare(given):
    network = Model.load(STARTER).network
    reference = Network(network.architecture.model_copy(update={"widths": widths_of("compact", 4)}))
    show("seconds per Mpx", {
        "bare": seconds_per_mpx(network),
        "bare, 4 levels": seconds_per_mpx(reference),
        "bayesian-torch, 32 samples": 32 * seconds_per_mpx(peer(network)),
    })  # fmt: skip


def scenes(given):
    for side, repeats in ((10_000, 1), (512, 3)):
        mapped(given, mosaic(given, side, side), repeats)


def whole(given):
    mapped(given, mosaic(given, 25_000, 17_000), repeats=1)


def others(given):
    """The other commands. A scene's best extent stands in for its labels."""
    for side in (512, 10_000):
        scene, labels = mosaic(given, side, side), given.out / f"labels_{side}.tif"
        result = plumbmap.predict(scene, "starter", given.out / f"maps_{side}", overwrite=True)
        with (
            rasterio.open(result.folder / "extent.tif") as extent,
            rasterio.open(labels, "w", **extent.profile) as file,
        ):
            file.write(np.isin(extent.read(), (2, 3)).astype(np.uint8))
        both_ways(given, "inspect", scene, labels)
        both_ways(given, "evaluate", result.folder, labels)
        both_ways(given, "train", scene, labels, steps=200, repeats=1)
    both_ways(given, "demo", repeats=1)
    folder, image, options = case(given.shared, "roads_warp")
    both_ways(given, "refine", image, folder / "labels.gpkg", repeats=1, **options)


def bayes(given):
    model, scene = (
        of_kind(given.out / "bayes.safetensors", uncertainty="bayes", widths=widths_of("compact", 4)),
        mosaic(given, 2048, 2048),
    )
    network = Model.load(model).network
    ours = clock(lambda: plumbmap.predict(scene, model)) / 2048**2 * 1e6
    show(
        "seconds per Mpx",
        {
            "bayes": ours,
            "32 bare passes": 32 * seconds_per_mpx(network),
            "bayesian-torch": 32 * seconds_per_mpx(peer(network)),
        },
    )


def epoch(given):
    """One epoch of the paper's training, from three steps; and refine, as timed by refine_cases.py."""
    network = Network(Architecture(name="unet", uncertainty="none", widths=widths_of("unet", 0), inputs=7, outputs=1))
    optimiser, images = torch.optim.Adam(network.parameters()), torch.randn(4, 7, 224, 224)

    def step():
        optimiser.zero_grad()
        network(images).sigmoid().mean().backward()
        optimiser.step()

    step()
    show("one epoch, seconds", clock(step, 3) * 2792 / 4)
    run = json.loads((given.out / "roads_warp" / "run.json").read_text())
    rounds = [entry["seconds"] for entry in run["summary"]["rounds"]]
    show("refine, seconds", {part: sum(r[part] for r in rounds) for part in rounds[0]} | run["timings"])


def sparse(given):
    """The same labels on their own image, and on a corner of a raster 60,000 times the size."""
    streams = synthetic.streams(400, seed=9)
    small, huge = streams.image.save(given.out / "small.tif"), given.out / "huge.tif"
    with (
        rasterio.open(small) as file,
        rasterio.open(
            huge, "w", **file.profile | {"width": 98_000, "height": 98_000, "sparse_ok": True, "bigtiff": "yes"}
        ) as big,
    ):
        big.descriptions = file.descriptions
        big.write(file.read(), window=((0, 400), (0, 400)))
    streams.labels.to_file(given.out / "labels.gpkg")
    for path in (small, huge):
        show(path.name, command(given, "refine", path, given.out / "labels.gpkg", "--steps=40", "--rounds=3"))


PARTS = {part.__name__: part for part in (bare, scenes, whole, others, bayes, epoch, sparse)}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS)
    for name in given.only:
        PARTS[name](given)
