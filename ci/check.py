"""Builds the environments, then runs lint, types, the tests, the evidence and strict nbval.

By default each test and notebook runs on the oldest or the newest TensorFlow version. `--full` runs
them all on every version.
"""

import argparse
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

# Without --full, the oldest version runs these tests and the newest runs the others.
TESTS_ON_OLDEST = ["tests/library/porting", "tests/compatibility", "tests/audit", "tests/report"]
NOTEBOOKS_ON_OLDEST = "10_*.ipynb"  # as well as on the newest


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
    """Lint first, since it is quick to fail; then the longest jobs, to keep both lanes full."""
    oldest, newest = min(environments), max(environments)
    if full:
        tests = [
            (v, [] if v == newest else ["-m", "not any_version"]) for v in reversed(environments)
        ]
    else:
        others = [f"--ignore={folder}" for folder in TESTS_ON_OLDEST]
        tests = [
            (newest, ["-m", "not full", *others]),
            (oldest, ["-m", "not full", *TESTS_ON_OLDEST]),
        ]

    jobs = [
        Job("ruff check", environments[newest], ["ruff", "check", "."], {}),
        Job("ruff format", environments[newest], ["ruff", "format", "--check", "."], {}),
        Job("mypy", environments[newest], ["mypy"], {}),
    ]
    on_device = {"BCOMPLEX32_DEVICE": device}
    for version, chosen in tests:
        jobs.append(Job(f"pytest on {version}", environments[version], PYTEST + chosen, on_device))
    on_cpu = {"CUDA_VISIBLE_DEVICES": "-1"}  # the committed outputs are those of a CPU
    for version, environment in reversed(environments.items()):
        pattern = "*.ipynb" if full or version == newest else NOTEBOOKS_ON_OLDEST
        for path in sorted((ROOT / "notebooks").glob(pattern), reverse=True):
            nbval = [*NBVAL, f"notebooks/{path.name}"]
            jobs.append(Job(f"nbval of {path.stem} on {version}", environment, nbval, on_cpu))
        evidence = ["bcomplex32", "evidence", f"--tf-version={version}", f"--device={device}"]
        jobs.append(Job(f"evidence on {version}", environment, evidence, {}))
    return jobs


def run(job: Job) -> bool:
    """Runs a job, and prints its output in one piece so that two jobs do not interleave."""
    print(f"-- started {job.name}", flush=True)
    started = time.monotonic()
    result = subprocess.run(
        [program(job.environment, job.command[0]), *job.command[1:]],
        cwd=ROOT,
        env={**os.environ, **job.variables},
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
