"""Runs notebooks, merges their records and writes the report."""

import contextlib
import functools
import json
import math
import re
import sys
import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jinja2
import nbformat

from ...evidence.records import (
    SCHEMA_VERSION,
    Check,
    RequestError,
    merge,
    stamped,
    to_json,
    verdict,
)
from .. import cells
from . import kernel, pages
from .pages import Record
from .publish import publish, require_room

_TIMED = ("08", "09")  # these notebooks run first, and alone
_NAME = re.compile(r"\w[\w. -]*")  # of a folder or a page, and so never a path

Done = tuple[nbformat.NotebookNode, Record]  # an executed notebook, and its entry in the record


def write_report(
    notebooks: Sequence[Path], parameters: Mapping[str, Any], environment: Record, out: Path
) -> Record:
    """Runs each notebook, whatever became of the one before. Returns `evidence.json`'s contents."""
    require_room(out, report_files(notebooks, environment))
    # The first notebooks are the shortest. They run last, so that both lanes end together.
    order = sorted(notebooks, key=lambda path: (_is_timed(path), path.name), reverse=True)
    folder, done = _folder(environment), {}
    with contextlib.closing(_run_all(order, parameters)) as results:
        for number, path in enumerate(order, start=1):
            _progress(f"[{number}/{len(order)}] {folder} {path.stem} ... ", end="")
            try:
                _, entry = done[path] = next(results)
            except BaseException:
                _progress("stopped")  # the reason gets a line of its own
                raise
            _progress(f"{entry['status']} ({entry['seconds']:.0f} s)")
            if entry["error"]:
                _progress(f"      {entry['error'][:300]}")

    executed, entries = map(list, zip(*map(done.__getitem__, notebooks), strict=True))
    checks = [Check(**check) for notebook in executed for check in cells.checks_of(notebook)]
    run = merge(checks, environment=environment, parameters=dict(parameters))
    run |= stamped(verdict(entry["status"] for entry in entries), folder=folder, notebooks=entries)
    files = {}
    for notebook, entry in zip(executed, entries, strict=True):
        page, source = _files_of(folder, entry["name"])
        files[page] = pages.notebook_page(notebook, entry, run, [run]).encode()
        files[source] = nbformat.writes(notebook).encode()
    return _publish([run], files, out)


def report_files(notebooks: Sequence[Path], environment: Record) -> list[str]:
    """The files that `write_report` will write."""
    names = (name for path in notebooks for name in _files_of(_folder(environment), path.stem))
    return ["index.html", "evidence.json", *names]


def combine_reports(reports: Sequence[Path], out: Path) -> Record:
    """Sets the runs of several reports side by side in one."""
    found = [(report, run) for report in reports for run in _read_runs(report)]
    runs, files = [run for _, run in found], {}
    for report, run in found:
        if sum(run["folder"] == other["folder"] for other in runs) > 1:
            raise RequestError(f"two reports hold the run {run['folder']}: leave one out")
        for entry in run["notebooks"]:
            page, source = _files_of(run["folder"], entry["name"])
            for name in page, source:
                files[name] = (report / name).read_bytes() if (report / name).is_file() else b""
                if not files[name]:
                    raise RequestError(f"{str(report)!r} has lost {name}: write it again")
            try:
                notebook = nbformat.reads(files[source].decode(), as_version=4)
                shown = cells.checks_of(notebook)
            except (ValueError, LookupError, AttributeError, nbformat.ValidationError):
                raise RequestError(f"{source} is damaged: write its report again") from None
            # The page gains a switch to the other runs, unless its notebook was run again since.
            if shown == [run["checks"][check] for check in entry["checks"]]:
                files[page] = pages.notebook_page(notebook, entry, run, runs).encode()
    return _publish(runs, files, out)


def _folder(environment: Record) -> str:
    version = environment["tensorflow"].split(".")
    return f"tf{version[0]}.{version[1]}-{environment['device_used'].partition(':')[0].lower()}"


def _files_of(folder: str, notebook: str) -> tuple[str, str]:
    return f"{folder}/{notebook}.html", f"{folder}/{notebook}.ipynb"


def _is_timed(path: Path) -> bool:
    return path.name.startswith(_TIMED)


def _run_all(notebooks: list[Path], parameters: Mapping[str, Any]) -> Generator[Done, None, None]:
    """Those that time nothing run two at a time, unless their data would fill memory."""
    run = functools.partial(_run_notebook, parameters=parameters)
    yield from map(run, filter(_is_timed, notebooks))
    is_small = math.prod(map(int, parameters.get("shape", "1").split(","))) <= 2**20
    pool = ThreadPoolExecutor(2 if is_small else 1)
    try:
        yield from pool.map(run, [path for path in notebooks if not _is_timed(path)])
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in [*kernel.Kernel.processes]:  # there are none unless the run was stopped
            process.kill()
        pool.shutdown()


def _run_notebook(path: Path, parameters: Mapping[str, Any]) -> Done:
    started = time.monotonic()
    notebook, error = kernel.execute(path, parameters)
    checks = cells.checks_of(notebook)
    status = verdict(check["status"] for check in checks)
    if error and not error.startswith(cells.Inconclusive.__name__):
        status = "failed"
    entry = {
        "name": path.stem,
        "title": cells.title_of(notebook),
        "status": status,
        "error": error,
        "checks": [check["name"] for check in checks],
        "seconds": round(time.monotonic() - started, 1),
    }
    if lead := cells.lead_of(notebook):
        entry["answer"] = lead.data["text/plain"].splitlines()
    return notebook, entry


def _read_runs(report: Path) -> list[Record]:
    try:
        evidence = json.loads((report / "evidence.json").read_text(encoding="utf-8"))
        if evidence["schema_version"] == SCHEMA_VERSION and _are_whole(evidence["runs"]):
            return evidence["runs"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, jinja2.TemplateError):
        pass
    raise RequestError(
        f"{str(report)!r} holds no report of schema version {SCHEMA_VERSION}, or a damaged one: "
        "write it again"
    )


def _are_whole(runs: list[Record]) -> bool:
    pages.index_page(stamped("passed", runs=runs))  # reads every key that a combined report needs
    return bool(runs) and all(
        run["notebooks"]
        and run["status"] == verdict(entry["status"] for entry in run["notebooks"])
        and all(map(_NAME.fullmatch, [run["folder"], *(x["name"] for x in run["notebooks"])]))
        for run in runs
    )


def _publish(runs: list[Record], files: dict[str, bytes], out: Path) -> Record:
    evidence = stamped(verdict(run["status"] for run in runs), runs=runs)
    record, index = to_json(evidence, indent=1) + "\n", pages.index_page(evidence)
    publish(out, files | {"evidence.json": record.encode(), "index.html": index.encode()})
    return evidence


def _progress(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
