"""The starter's network under other runtimes and precisions, on one core, as each tile is run.

They are installed by ``pip install onnx onnxscript onnxruntime openvino``; torch.compile needs a C++ compiler.
"""

import importlib
import time

import numpy as np
import torch
from common import arguments, chips, show

from plumbmap.models.model import Model
from plumbmap.models.packaged import STARTER
from plumbmap.models.reading import channels
from plumbmap.scenes.images import open_scene

MODEL = Model.load(STARTER)


def images(shared, name):
    """Real chips, four to a tile."""
    scenes = [open_scene(path) for path in chips(shared, name).image[:48]]
    stack = np.stack([channels(scene, MODEL.description.inputs, scene.grid.window) for scene in scenes])
    return [np.block([[a, b], [c, d]])[None] for a, b, c, d in stack.reshape(-1, 4, *stack.shape[1:])]


def eager(dtype, wrap=lambda network: network):
    network = wrap(MODEL.network.drawn().to(dtype, memory_format=torch.channels_last))
    return torch.no_grad()(lambda x: network(torch.from_numpy(x).to(dtype)).float().numpy())


def exported(given):
    path = given.out / "starter.onnx"
    torch.onnx.export(MODEL.network.drawn(), (torch.zeros(1, 4, 1024, 1024),), path, input_names=["x"], verbose=False)
    return path


def quantised(given):
    from onnxruntime import quantization as q

    class Examples(q.CalibrationDataReader):
        tiles = iter(images(given.shared, "train"))

        def get_next(self):
            return None if (x := next(self.tiles, None)) is None else {"x": x}

    path = given.out / "int8.onnx"
    q.quantize_static(exported(given), path, Examples(), per_channel=True, activation_type=q.QuantType.QUInt8)
    return path


def onnxruntime(path):
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


def openvino(path, precision):
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
    compiled = importlib.import_module("openvino").Core().compile_model(path, "CPU", options)
    return lambda x: compiled(x, share_inputs=True)[0]


BACKENDS = {
    "float32": lambda given: eager(torch.float32),
    "bfloat16": lambda given: eager(torch.bfloat16),
    "compile": lambda given: eager(torch.bfloat16, lambda net: torch.compile(net, options={"freezing": True})),
    "onnxruntime": lambda given: onnxruntime(exported(given)),
    "onnxruntime-int8": lambda given: onnxruntime(quantised(given)),
    "openvino": lambda given: openvino(exported(given), "f32"),
    "openvino-bfloat16": lambda given: openvino(exported(given), "bf16"),
    "openvino-int8": lambda given: openvino(quantised(given), "bf16"),
}

if __name__ == "__main__":
    given = arguments(__doc__, BACKENDS)
    torch.set_num_threads(1)
    tiles = images(given.shared, "val")
    exact = np.stack(list(map(eager(torch.float32), tiles)))
    for name in given.only:
        start = time.perf_counter()
        run = BACKENDS[name](given)
        run(tiles[0])
        ready = time.perf_counter()
        logits = [run(tile) for tile in tiles]
        seconds = time.perf_counter() - ready
        off = (torch.tensor(np.stack(logits)).sigmoid() - torch.tensor(exact).sigmoid()).abs()
        show(name, {
            "start, s": round(ready - start, 1),
            "s/Mpx": round(seconds / exact.size * 1e6, 4),
            "class changed, per 10,000 px": round(1e4 * ((np.stack(logits) > 0) != (exact > 0)).mean(), 1),
            "largest change of probability": round(100 * off.max().item(), 1),
        })  # fmt: skip
