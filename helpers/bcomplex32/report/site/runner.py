"""Runs notebooks, merges their records and writes the report."""

import json
import re
import shutil
import sys
import time
from collections.abc import Mapping, Sequence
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
from .publish import staging

_INDEX_FILES = ["index.html", "evidence.json"]
_NAME = re.compile(r"\w[\w. -]*")  # of a folder or a page, and so never a path


def write_report(
    notebooks: Sequence[Path], parameters: Mapping[str, Any], environment: dict[str, Any], out: Path
) -> dict[str, Any]:
    """Runs each notebook, whatever became of the one before. Returns `evidence.json`'s contents."""
    folder = _folder(environment)
    with staging(out, report_files(notebooks, environment)) as stage:
        executed, entries, checks = [], [], []
        for number, path in enumerate(notebooks, start=1):
            _progress(f"[{number}/{len(notebooks)}] {folder} {path.stem} ... ", end="")
            try:
                notebook, entry, emitted = _run_notebook(path, parameters)
            except BaseException:
                _progress("stopped")  # the reason gets a line of its own
                raise
            _progress(f"{entry['status']} ({entry['seconds']:.0f} s)")
            if entry["error"]:
                _progress(f"      {entry['error'][:300]}")
            executed.append(notebook)
            entries.append(entry)
            checks += emitted

        run = merge(checks, environment=environment, parameters=dict(parameters))
        status = verdict(entry["status"] for entry in entries)
        run |= stamped(status, folder=folder, notebooks=entries)
        (stage / folder).mkdir()
        for notebook, entry in zip(executed, entries, strict=True):
            nbformat.write(notebook, stage / folder / f"{entry['name']}.ipynb")
            page = pages.notebook_page(notebook, entry, run, [run])
            (stage / folder / f"{entry['name']}.html").write_text(page, encoding="utf-8")
        return _write_index([run], stage)


def report_files(notebooks: Sequence[Path], environment: dict[str, Any]) -> list[str]:
    """The files that `write_report` will write."""
    return _INDEX_FILES + _run_files(_folder(environment), [path.stem for path in notebooks])


def combine_reports(reports: Sequence[Path], out: Path) -> dict[str, Any]:
    """Sets the runs of several reports side by side in one."""
    runs: list[dict[str, Any]] = []
    files: dict[str, Path] = {}
    for report in reports:
        for run in _read_runs(report):
            if any(run["folder"] == other["folder"] for other in runs):
                raise RequestError(f"two reports hold the run {run['folder']}: leave one out")
            runs.append(run)
            names = [entry["name"] for entry in run["notebooks"]]
            files |= dict.fromkeys(_run_files(run["folder"], names), report)
    for name, report in files.items():
        if not (report / name).is_file() or not (report / name).stat().st_size:
            raise RequestError(f"the report {str(report)!r} has lost {name}: write it again")
    with staging(out, [*_INDEX_FILES, *files]) as stage:
        for name, report in files.items():
            (stage / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(report / name, stage / name)
        for run in runs:
            for entry in run["notebooks"]:
                _link_runs(stage, entry, run, runs)
        return _write_index(runs, stage)


def _link_runs(
    stage: Path, entry: dict[str, Any], run: dict[str, Any], runs: list[dict[str, Any]]
) -> None:
    """Writes a page again from its notebook, now with a switch to the other runs."""
    name = f"{run['folder']}/{entry['name']}"
    try:
        notebook = nbformat.read(stage / f"{name}.ipynb", as_version=4)
        shown = [check for record in cells.records_of(notebook) for check in record["checks"]]
    except (ValueError, LookupError, AttributeError, nbformat.ValidationError):
        raise RequestError(f"{name}.ipynb is damaged: write its report again") from None
    # Someone may have run the notebook again since. Then only the old page matches the record.
    if shown == [run["checks"][check] for check in entry["checks"]]:
        page = pages.notebook_page(notebook, entry, run, runs)
        (stage / f"{name}.html").write_text(page, encoding="utf-8")


def _folder(environment: dict[str, Any]) -> str:
    version = environment["tensorflow"].split(".")
    return f"tf{version[0]}.{version[1]}-{environment['device_used'].partition(':')[0].lower()}"


def _run_files(folder: str, names: list[str]) -> list[str]:
    return [f"{folder}/{name}{suffix}" for name in names for suffix in (".html", ".ipynb")]


def _run_notebook(
    path: Path, parameters: Mapping[str, Any]
) -> tuple[nbformat.NotebookNode, dict[str, Any], list[Check]]:
    started = time.monotonic()
    notebook, error = kernel.execute(path, parameters)
    checks = [Check(**check) for record in cells.records_of(notebook) for check in record["checks"]]
    status = verdict(check.status for check in checks)
    if error and not error.startswith(cells.Inconclusive.__name__):
        status = "failed"
    entry = {
        "name": path.stem,
        "title": cells.title_of(notebook),
        "status": status,
        "error": error,
        "checks": [check.name for check in checks],
        "seconds": round(time.monotonic() - started, 1),
    }
    if lead := cells.lead_of(notebook):
        entry["answer"] = lead.data["text/plain"].splitlines()
    return notebook, entry, checks


def _read_runs(report: Path) -> list[dict[str, Any]]:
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


def _are_whole(runs: list[dict[str, Any]]) -> bool:
    pages.index_page(stamped("passed", runs=runs))  # reads every key that a combined report needs
    return bool(runs) and all(
        run["notebooks"]
        and run["status"] == verdict(entry["status"] for entry in run["notebooks"])
        and all(map(_NAME.fullmatch, [run["folder"], *(x["name"] for x in run["notebooks"])]))
        for run in runs
    )


def _write_index(runs: list[dict[str, Any]], stage: Path) -> dict[str, Any]:
    evidence = stamped(verdict(run["status"] for run in runs), runs=runs)
    (stage / "evidence.json").write_text(to_json(evidence, indent=1) + "\n", encoding="utf-8")
    (stage / "index.html").write_text(pages.index_page(evidence), encoding="utf-8")
    return evidence


def _progress(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
