"""True float32 on CUDA cards."""

import threading
from typing import Any

import torch


class _WithoutTF32:
    """By default cuDNN convolves float32 in TF32, which keeps 10 bits of the 23.

    The switch is one for the whole process, so the first thread to enter sets it, and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
        self._lock = threading.Lock()
        self._inside = 0
        self._before = ""

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._before = self._convolutions.fp32_precision
                self._convolutions.fp32_precision = "ieee"
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._convolutions.fp32_precision = self._before


true_float32 = _WithoutTF32()
