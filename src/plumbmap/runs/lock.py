"""One run at a time in an output folder. The system drops the lock when its process dies."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from plumbmap.errors import InputError


def acquire(partial: Path) -> BaseFileLock:
    """Make the working folder ``partial`` and lock it. The caller releases the lock."""
    lock = FileLock(partial / "lock", timeout=0)
    try:
        partial.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {partial.parent}.") from None
    except (PermissionError, NotADirectoryError, FileNotFoundError, FileExistsError) as error:
        raise InputError(f"Cannot write to {partial.parent}: {error.strerror}.") from error
    return lock
