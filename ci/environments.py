"""The version matrix, and one environment per version built from the lock file.

Like the scripts that build on it, it needs only Python's standard library.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

# The Pythons that all versions have wheels for. This comes first: an older Python would stop with
# a TypeError at the annotations below.
PYTHONS = ("3.11", "3.12", "3.13")
RUNNING = f"{sys.version_info[0]}.{sys.version_info[1]}"
if RUNNING not in PYTHONS:
    print(f"bcomplex32 needs Python {PYTHONS[0]} to {PYTHONS[-1]}, not {RUNNING}", file=sys.stderr)
    sys.exit(2)

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / ".envs"

# Each version's dependency group in pyproject.toml. The committed outputs are the last one's.
GROUPS = {"2.20": "tf220", "2.21": "tf221", "2.22": "tf222"}
NEWEST = list(GROUPS)[-1]

UV_REQUIREMENT = "uv==0.13.*"


class BuildError(RuntimeError):
    """An environment could not be built."""


def select(version: str | None) -> list[str]:
    """The versions that `--tf-version` stands for: all of them, if it was not given."""
    if version is None:
        return list(GROUPS)
    if version.removesuffix(".*") not in GROUPS:
        raise BuildError(f"no environment for TensorFlow {version!r}: choose from {list(GROUPS)}")
    return [version.removesuffix(".*")]


def program(environment: Path, name: str) -> Path:
    """The path of an installed program."""
    return environment / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def build(version: str, *groups: str, device: str | None = None) -> Path:
    """Makes or updates the environment for one TensorFlow, with CUDA if the device is a GPU."""
    groups += ("cuda",) if device == "gpu" else ()
    environment = ENVIRONMENTS / GROUPS[version]
    print(f"Preparing TensorFlow {version} in {environment}", file=sys.stderr, flush=True)
    _run(
        _uv(),
        "sync",
        "--frozen",
        "--all-extras",
        "--inexact",  # a report must not uninstall what the checks need
        "--compile-bytecode",  # or every kernel spends many seconds importing TensorFlow
        f"--project={ROOT}",
        *([] if _has_this_python(environment) else [f"--python={sys.executable}"]),
        *(f"--group={group}" for group in (GROUPS[version], *groups)),
        env={**os.environ, "UV_PROJECT_ENVIRONMENT": str(environment), "VIRTUAL_ENV": ""},
    )
    return environment


def _has_this_python(environment: Path) -> bool:
    """If not, uv replaces the environment. Naming the interpreter always would do so too often."""
    settings = environment / "pyvenv.cfg"
    return settings.exists() and f"version_info = {RUNNING}" in settings.read_text("utf-8")


def _uv() -> Path:
    """A private uv, so that nothing is installed in the user's Python."""
    home = ENVIRONMENTS / "uv"
    if not program(home, "uv").exists():
        try:
            venv.create(home, with_pip=True)
        except (OSError, subprocess.CalledProcessError, SystemExit) as error:
            raise BuildError(f"cannot make a virtual environment in {home}: {error}") from None
        _run(program(home, "python"), "-m", "pip", "install", "--quiet", UV_REQUIREMENT)
    return program(home, "uv")


def _run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    if subprocess.run(command, env=env, stdout=sys.stderr).returncode:
        raise BuildError(f"`{' '.join(map(str, command))}` failed: its own message is above")
