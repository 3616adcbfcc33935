"""Runs the long accuracy sweep and updates its recorded result. Use an environment's Python.

Stop it at any time: the next run carries on, and repeats only operations whose formula has changed.
Runs on different operations may go side by side.
"""

import argparse
import datetime
import json
import platform
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from bcomplex32.evidence.numerics import sweep
from bcomplex32.evidence.setup.environment import processor

ROOT = Path(__file__).resolve().parent.parent
RESULT = ROOT / "helpers/bcomplex32/evidence/recorded/sweep.json"
PROGRESS = ROOT / "build/sweep"
BLOCKS_BETWEEN_SAVES = 256


def read(path: Path) -> Any:
    return json.loads(path.read_text()) if path.exists() else None


def write(path: Path, contents: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{time.time_ns()}.partial")
    partial.write_text(json.dumps(contents, indent=1, sort_keys=True) + "\n")
    partial.replace(path)


def provenance() -> dict[str, str]:
    commit = subprocess.check_output(
        ["git", "rev-parse", "--short=12", "HEAD"], cwd=ROOT, text=True
    )
    return {
        "commit": commit.strip(),
        "date": datetime.date.today().isoformat(),
        "processor": processor(),
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "numpy": np.__version__,
    }


def recorded_jobs() -> dict[str, Any]:
    return (read(RESULT) or {}).get("jobs", {})


def finish(job: sweep.Job, source: dict[str, str]) -> dict[str, Any]:
    done = recorded_jobs().get(job.key)
    if done and done["formula"] == sweep.fingerprint(job.operation):
        return done
    state = PROGRESS / f"{job.key}.json"
    progress = read(state)
    for block, progress in enumerate(sweep.advance(job, read(state)), 1):
        if block % BLOCKS_BETWEEN_SAVES == 0:
            write(state, progress)
            print(f"{job.key}: {progress['inputs'] / job.size:.0%}", file=sys.stderr, flush=True)
    done = progress | {"run": source}
    jobs = recorded_jobs() | {job.key: done}
    write(RESULT, {"schema_version": sweep.SCHEMA_VERSION, "jobs": jobs})
    state.unlink(missing_ok=True)
    return done


def main() -> int:
    names = list(dict.fromkeys(job.operation for job in sweep.JOBS))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="*", default=names, help="default: all")
    chosen = parser.parse_args().operations
    if unknown := set(chosen) - set(names):
        parser.error(f"no sweep for {', '.join(sorted(unknown))}; choose from {', '.join(names)}")
    tf.config.set_visible_devices([], "GPU")
    source, passed = provenance(), True
    for job in (job for name in chosen for job in sweep.JOBS if job.operation == name):
        tallies = sweep.tallies_of(finish(job, source))
        holds = job.holds(tallies)
        passed &= holds
        share = tallies["ordinary"].share_correct
        print(f"{job.key}: {share:.6%} correctly rounded, {'passed' if holds else 'FAILED'}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
