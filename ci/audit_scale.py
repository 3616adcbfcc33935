"""Measures the whole `bcomplex32 audit` command as the data grows. Use an environment's Python.

Run it on a quiet machine.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

EXAMPLES = Path(__file__).resolve().parent.parent / "helpers/bcomplex32/examples"
ROW_LENGTH = 1024
SECONDS_BETWEEN_SAMPLES = 0.1


def write_noise(path: Path, rows: int) -> None:
    parts = np.random.default_rng(0).standard_normal((2, rows, 2 * ROW_LENGTH), np.float32)
    signal, filter_ = parts.view(np.complex64)
    np.savez(path, signal=signal, filter=filter_)


def resident_bytes(process: psutil.Process) -> int:
    """With its children, since the page is made in a kernel. Shared libraries count for each."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        total += process.memory_info().rss
        for child in process.children():
            # Between fork and exec a child is its parent over again.
            total += child.memory_info().rss if child.cmdline() != process.cmdline() else 0
    return total


def measure(arguments: list[str], folder: Path) -> tuple[float, float]:
    """Seconds and peak GiB."""
    command = [Path(sys.executable).with_name("bcomplex32"), "audit", *arguments]
    log, started, peak = folder / "log", time.monotonic(), 0
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(SECONDS_BETWEEN_SAMPLES)
    if process.returncode:
        sys.exit(f"the audit ended with status {process.returncode}:\n{log.read_text()}")
    return time.monotonic() - started, peak / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1, 1638, 16384], help="of 1,024")
    parser.add_argument("--port", default=f"{EXAMPLES}/port.py:equalise")
    parser.add_argument("--reference", default=f"{EXAMPLES}/original.py:equalise")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print("| Elements in each input | Seconds: median (range) | Peak GiB |\n|---|---|---|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_noise(folder / "inputs.npz", rows)
            arguments = [options.port, "--reference", options.reference]
            arguments += ["--data", f"{folder}/inputs.npz", "--out", f"{folder}/out"]
            runs = [measure(arguments, folder) for _ in range(options.runs)]
        seconds, peaks = zip(*runs, strict=True)
        spread = f"{statistics.median(seconds):.0f} ({min(seconds):.0f} to {max(seconds):.0f})"
        print(f"| {rows * ROW_LENGTH:,} | {spread} | {max(peaks):.1f} |", flush=True)


if __name__ == "__main__":
    main()
