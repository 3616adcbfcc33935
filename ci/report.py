"""Builds an environment with the newest TensorFlow, and writes the report of the notebooks in it.

Exit status: 0 if all checks hold, 1 if one does not, 2 if the request could not be run.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from environments import ENVIRONMENTS, GROUPS, NEWEST, BuildError, build, program, select

PASSED_ON = ("device", "shape", "seed", "data", "only")


def main() -> int:
    """Leaves `--out` as it was unless every version ran to its end."""
    for stop in signal.Signals:  # Windows has no SIGHUP, and `nohup` ignores it
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    try:
        status, line = write_report(parse_arguments())
        print(line, flush=True)
        return status
    except BuildError as error:
        refuse(str(error))
    except (OSError, MemoryError) as error:  # Python's own status, 1, would claim a failed check
        refuse(f"stopped by {type(error).__name__}: {error}")
    except KeyboardInterrupt:
        refuse("interrupted; any earlier report is as it was")


def parse_arguments() -> argparse.Namespace:
    """The flags of `bcomplex32 report`, which checks their values."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.error = lambda message: refuse(f"{message} (see --help)")  # type: ignore[method-assign]
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], help="gpu installs CUDA")
    versions = parser.add_mutually_exclusive_group()
    versions.add_argument("--tf-version", default=NEWEST, metavar="X.Y", help=f"default: {NEWEST}")
    versions.add_argument("--all-versions", action="store_true", help="run and compare all three")
    parser.add_argument("--shape", metavar="2,3,16", help="of the seeded signal and filter")
    parser.add_argument("--seed", metavar="N", help="of the seeded signal and filter (default: 0)")
    parser.add_argument("--data", metavar="FILE", help="complex arrays `signal` and `filter`")
    parser.add_argument("--only", metavar="01,04", help="run only the notebooks with these numbers")
    parser.add_argument("--out", default="report", metavar="DIR", help="default: report")
    return parser.parse_args()


def write_report(options: argparse.Namespace) -> tuple[int, str]:
    """Runs the versions one after the other, so that none disturbs another's timings."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    flags = [f"--{name}={given[name]}" for name in PASSED_ON if name in given]

    def run(version: str, *places: str) -> tuple[int, str]:
        environment = build(version, device=options.device)
        return bcomplex32(environment, "report", f"--tf-version={version}", *flags, *places)

    if not options.all_versions:
        (version,) = select(options.tf_version)
        print(f"TensorFlow {version} alone: --all-versions runs all three", file=sys.stderr)
        return run(version, f"--out={options.out}")
    with tempfile.TemporaryDirectory() as scratch:
        parts = {version: str(Path(scratch, version)) for version in GROUPS}
        for version, part in parts.items():
            status, line = run(version, f"--out={part}", f"--part-of={options.out}")
            if status == 2:  # its reason is already on standard error
                return status, line
        newest = ENVIRONMENTS / GROUPS[NEWEST]
        return bcomplex32(newest, "combine", *parts.values(), f"--out={options.out}")


def bcomplex32(environment: Path, *arguments: str) -> tuple[int, str]:
    """Runs the environment's own command. Returns its status and its line of JSON."""
    with subprocess.Popen(
        [program(environment, "bcomplex32"), *arguments],
        env={"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that Ctrl-C reaches it once, from us, and it can tidy up
    ) as process:
        try:
            output, _ = process.communicate()
        except KeyboardInterrupt:
            process.terminate()
            process.communicate()
            raise
    if process.returncode not in (0, 1, 2) or not output.strip():
        refuse(f"`bcomplex32 {arguments[0]}` was killed or crashed, perhaps for lack of memory")
    return process.returncode, output.strip()


def refuse(reason: str) -> NoReturn:
    """Ends as `bcomplex32` does when a request cannot be run."""
    record = {"schema_version": 1, "passed": False, "status": "not run", "error": reason}
    for stream, line in (sys.stderr, f"ci/report.py: {reason}"), (sys.stdout, json.dumps(record)):
        try:
            print(line, file=stream, flush=True)
        except OSError:  # Python would try again as it exits, and then change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(2)


if __name__ == "__main__":
    sys.exit(main())
