"""The errors that users are meant to see."""

from plumbmap.addresses import redacted

MEMORY_REMEDIES = {
    "predict": "Try a smaller --tile, fewer --workers, or --batch 1.",
    "flood": "Try a smaller --tile, fewer --workers, or --batch 1.",
    "refine": "Try fewer --workers, a smaller --max-shift, or a part of the labels at a time.",
    "train": "Try fewer --levels, or --network compact.",
}


class InputError(ValueError):
    """An input or an option is wrong. The message says what was found and what to do."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


class OutsideAreaError(InputError):
    """A raster lies nowhere on ``--area``."""


def memory_advice(error: BaseException, command: str) -> str | None:
    """What to do if ``error`` means that memory ran out, and otherwise None.

    torch raises its own `OutOfMemoryError` on a card, and a plain RuntimeError from its allocator on the CPU. Neither
    is imported, so that asking does not load torch.
    """
    on_card = type(error).__name__ == "OutOfMemoryError"
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    remedy = MEMORY_REMEDIES.get(command, "Close other programs, or use a smaller input.")
    if on_card:
        return f"Out of memory on the graphics card. {remedy} --device cpu does without the card."
    if on_cpu or isinstance(error, MemoryError):
        return f"Out of memory. {remedy}"
    return None
