"""The version matrix, and one environment per version built from the lock file.

Like the scripts that build on it, it needs only Python's standard library.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / ".envs"

# Each version's dependency group in pyproject.toml. The committed outputs are the last one's.
GROUPS = {"2.20": "tf220", "2.21": "tf221"}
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
    return environment / ("Scripts" if os.name == "nt" else "bin") / name


def build(version: str, *groups: str, device: str | None = None) -> Path:
    """Makes or updates the environment for one TensorFlow, with CUDA if the device is a GPU."""
    groups += ("cuda",) if device == "gpu" else ()
    environment = ENVIRONMENTS / GROUPS[version]
    print(f"Preparing TensorFlow {version} in {environment}", file=sys.stderr, flush=True)
    _run(
        _uv(),
        "sync",
        "--frozen",
        "--inexact",  # a report must not uninstall what the checks need
        "--compile-bytecode",  # or every kernel spends many seconds importing TensorFlow
        f"--project={ROOT}",
        *([] if environment.exists() else [f"--python={sys.executable}"]),
        *(f"--group={group}" for group in (GROUPS[version], *groups)),
        env={**os.environ, "UV_PROJECT_ENVIRONMENT": str(environment), "VIRTUAL_ENV": ""},
    )
    return environment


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
