"""Builds the environments, then runs lint, types, the tests, the evidence and strict nbval.

By default the tests and notebooks run on the newest TensorFlow version, and a small set of tests on
the oldest. `--full` adds the slow cases, and runs everything on every version.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from environments import ROOT, BuildError, build, program, select

PYTEST = ["pytest", "-q", "-p", "no:cacheprovider"]
# Strict: every cell is compared unless it is tagged nbval-ignore-output, and nothing is sanitized.
NBVAL = [*PYTEST, "--nbval", "--nbval-current-env"]
SIDE_BY_SIDE = 2
FULL_PARTS = 8
STARTUP = ROOT / "ci" / "startup"

# What depends most on the version: stored data, private names, and how checkpoints are ordered.
ON_OLDEST = [
    "tests/compatibility/test_stored.py",
    "tests/library/test_patches.py",
    "tests/library/porting/test_recompute.py::test_xlas_buffers_shrink",
]


class Job(NamedTuple):
    """One command of one environment."""

    name: str
    environment: Path
    command: list[str]
    variables: dict[str, str]


def main() -> int:
    """Runs every job, whichever fail. Returns 0, 1 if one failed, or 2 if none could start."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tf-version", metavar="X.Y", help="check this version only")
    parser.add_argument(
        "--full", action="store_true", help="every test and notebook on every version"
    )
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "gpu"],
        default="auto",
        help="gpu installs CUDA, and fails a GPU test that would be skipped",
    )
    options = parser.parse_args()
    try:
        versions = select(options.tf_version)
        if not options.full:
            versions = sorted({versions[0], versions[-1]})
        environments = {v: build(v, "check", device=options.device) for v in versions}
    except BuildError as error:
        print(f"ci/check.py: {error}", file=sys.stderr)
        return 2

    jobs = plan(environments, options.device, options.full)
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        results = list(pool.map(run, jobs))
    failed = [job.name for job, passed in zip(jobs, results, strict=True) if not passed]
    print(f"FAILED: {', '.join(failed)}" if failed else f"All {len(jobs)} jobs passed.")
    return 1 if failed else 0


def plan(environments: dict[str, Path], device: str, full: bool) -> list[Job]:
    """Ruff first, as it is quick to fail; then from long to short, so both lanes end together."""
    oldest, newest = min(environments), max(environments)
    whole = sorted(environments, reverse=True) if full else [newest]
    jobs = []

    def add(name: str, version: str, command: list[str], **variables: str) -> None:
        jobs.append(Job(f"{name} on {version}", environments[version], command, variables))

    def add_tests(name: str, version: str, paths: list[str]) -> None:
        markers = "not full" if not full else "" if version == newest else "not any_version"
        add(f"tests of {name}", version, [*PYTEST, "-m", markers, *paths], BCOMPLEX32_DEVICE=device)

    add("ruff check", newest, ["ruff", "check", "."])
    add("ruff format", newest, ["ruff", "format", "--check", "."])
    for (name, paths), version in itertools.product(shards(full).items(), whole):
        add_tests(name, version, paths)
    if oldest not in whole:
        add_tests("compatibility", oldest, ON_OLDEST)
    notebooks = sorted((ROOT / "notebooks").glob("*.ipynb"), reverse=True)
    for path, version in itertools.product(notebooks, whole):
        # The committed outputs are those of a CPU.
        nbval = [*NBVAL, f"notebooks/{path.name}"]
        add(f"nbval of {path.stem}", version, nbval, CUDA_VISIBLE_DEVICES="-1")
    add("mypy", newest, ["mypy"])
    for version in environments:
        flags = [f"--tf-version={version}", f"--device={device}"]
        add("evidence", version, ["bcomplex32", "evidence", *flags])
    return jobs


def shards(full: bool) -> dict[str, list[str]]:
    """The tests of each process, longest first. They are few, as TensorFlow's import takes seconds.

    But TensorFlow keeps what it has compiled, and all the library's cases would take over 20 GB.
    """
    files = sorted(x.relative_to(ROOT).as_posix() for x in ROOT.glob("tests/library/**/test_*.py"))
    parts = {f"the library, part {n + 1}": files[n::FULL_PARTS] for n in range(FULL_PARTS)}
    halves = {
        "the port": ["tests/library/porting"],
        "the library": ["tests/library", "--ignore=tests/library/porting"],
    }
    return (parts if full else halves) | {
        "the rest": ["tests", "--ignore=tests/library", "--ignore=tests/export"],
        "the export": ["tests/export"],
    }


def run(job: Job) -> bool:
    """Runs a job, and prints its output in one piece so that two jobs do not interleave."""
    print(f"-- started {job.name}", flush=True)
    started = time.monotonic()
    result = subprocess.run(
        [program(job.environment, job.command[0]), *job.command[1:]],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": str(STARTUP), **job.variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    outcome = "FAILED" if result.returncode else "passed"
    seconds = time.monotonic() - started
    print(f"== {job.name}: {outcome} in {seconds:.0f} s\n{result.stdout}", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    sys.exit(main())
