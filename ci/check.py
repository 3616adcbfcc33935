"""Builds the environments, then runs lint, types, tests, the evidence and nbval on each version."""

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
NBVAL = [*PYTEST, "--nbval", "--nbval-current-env", "notebooks"]
SIDE_BY_SIDE = 2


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
        "--device",
        choices=["auto", "cpu", "gpu"],
        default="auto",
        help="gpu installs CUDA, and fails a GPU test that would be skipped",
    )
    options = parser.parse_args()
    try:
        versions = select(options.tf_version)
        environments = {v: build(v, "check", device=options.device) for v in versions}
    except BuildError as error:
        print(f"ci/check.py: {error}", file=sys.stderr)
        return 2

    jobs = plan(environments, options.device)
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        results = list(pool.map(run, jobs))
    failed = [job.name for job, passed in zip(jobs, results, strict=True) if not passed]
    print(f"FAILED: {', '.join(failed)}" if failed else f"All {len(jobs)} jobs passed.")
    return 1 if failed else 0


def plan(environments: dict[str, Path], device: str) -> list[Job]:
    """Lint first, since it is quick to fail; then the longest jobs, to keep both lanes full."""
    newest = list(environments.values())[-1]
    on_device = {"BCOMPLEX32_DEVICE": device}
    on_cpu = {"CUDA_VISIBLE_DEVICES": "-1"}  # the committed outputs are those of a CPU
    jobs = [
        Job("ruff check", newest, ["ruff", "check", "."], {}),
        Job("ruff format", newest, ["ruff", "format", "--check", "."], {}),
        Job("mypy", newest, ["mypy"], {}),
    ]
    for version, environment in environments.items():
        command = [*PYTEST, "-m", "not any_version"]
        jobs.append(Job(f"pytest on {version}", environment, command, on_device))
    jobs.append(Job("pytest, any version", newest, [*PYTEST, "-m", "any_version"], on_device))
    for version, environment in environments.items():
        evidence = ["bcomplex32", "evidence", f"--tf-version={version}", f"--device={device}"]
        jobs.append(Job(f"nbval on {version}", environment, NBVAL, on_cpu))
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
