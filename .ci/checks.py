"""The checks other than the tests, on any system. Run it with the Python that has the ``lint`` extra."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = Path(sysconfig.get_path("scripts"))
PIP = (sys.executable, "-m", "pip", "--quiet")


def run(*words: str | Path, cwd: Path = ROOT, **variables: str) -> bytes:
    """Run a command, and return what it printed. That is shown in one piece, as two commands run at a time."""
    environment = os.environ | {"PYTHONUTF8": "1"} | variables
    done = subprocess.run(words, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sys.stdout.buffer.write(done.stdout)
    sys.stdout.buffer.flush()
    done.check_returncode()
    return done.stdout


def check_source() -> None:
    """Style, types and the order of imports."""
    run(TOOLS / "ruff", "check", ".")
    run(TOOLS / "ruff", "format", "--check", ".")
    run(TOOLS / "mypy")
    run(TOOLS / "lint-imports")


def check_package() -> None:
    """The package must work away from the checkout: from a wheel, and from a git URL."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(*PIP, "wheel", "--no-deps", "--wheel-dir", scratch, ".")
        (wheel,) = scratch.glob("*.whl")
        from_wheel = installed(wheel, scratch / "wheel")
        from_git = installed(f"git+{ROOT.as_uri()}", scratch / "git")
        differing = sorted({str(path) for path, _ in from_wheel.items() ^ from_git.items()})
        if differing and not run("git", "status", "--porcelain"):  # uncommitted work is in the wheel only
            sys.exit(f"These files differ between the wheel and the commit: {', '.join(differing)}")
        demo = (sys.executable, "-m", "plumbmap", "demo", "--steps", "20")
        run(*demo, cwd=scratch, PYTHONPATH=str(scratch / "wheel"), OMP_NUM_THREADS="1")


def installed(source: str | Path, target: Path) -> dict[Path, bytes]:
    """Install the package into ``target``, and return the content of its files."""
    run(*PIP, "install", "--no-deps", "--no-compile", "--target", target, source)
    files = (path for path in (target / "plumbmap").rglob("*") if path.is_file())
    return {path.relative_to(target): path.read_bytes() for path in files}


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        for check in [pool.submit(check_source), pool.submit(check_package)]:
            check.result()
