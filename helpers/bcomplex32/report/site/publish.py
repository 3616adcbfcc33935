"""Replaces a report only when its successor is complete, and touches no file of the user's."""

import contextlib
import json
import signal
import tempfile
from collections.abc import Collection, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from ...evidence.records import SCHEMA_VERSION, RequestError

# The digests of what we wrote. A file that the user has since edited is no longer ours.
MANIFEST = ".bcomplex32-files.json"
# The requests to stop. A closed terminal sends SIGHUP, which Windows lacks.
_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def publish(out: Path, files: Mapping[str, bytes]) -> None:
    """Puts `files` in `out`, in their order, and removes the rest of an earlier report."""
    require_room(out, files)
    old = _our_files(out)
    new = {name: sha256(content).hexdigest() for name, content in files.items()}
    with (
        stops_handled_by(signal.SIG_IGN),
        tempfile.TemporaryDirectory(dir=out, prefix=".unfinished-") as stage,
    ):
        for name, content in files.items():  # a full disk stops it here, before any move
            (out / name).parent.mkdir(exist_ok=True)
            Path(stage, name).parent.mkdir(exist_ok=True)
            Path(stage, name).write_bytes(content)
        # Both sets are ours until the move is done, so even a power cut blocks no later run.
        _write_manifest(stage, out, [*old.items(), *new.items()])
        for name in files:
            Path(stage, name).replace(out / name)
        for name in old.keys() - new.keys():
            (out / name).unlink()
            with contextlib.suppress(OSError):  # only an empty folder goes
                (out / name).parent.rmdir()
        _write_manifest(stage, out, [*new.items()])


def require_room(out: Path, names: Collection[str]) -> None:
    """Makes the folder `out`, and refuses it if one of `names` would replace the user's file."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise RequestError(
            f"cannot write a report in {str(out)!r} ({error.strerror}): choose another --out"
        ) from None
    ours = _our_files(out)
    for name in names:
        path = out / name
        if not _is_inside(path, out):
            raise RequestError(f"{str(path)!r} leads out of the report's folder: move it away")
        in_the_way = path.parent if path.parent.is_file() else path
        if in_the_way.exists() and name not in ours:
            raise RequestError(
                f"{str(in_the_way)!r} is not as an earlier report left it, and would be replaced: "
                "move it away or choose another --out"
            )


def _our_files(out: Path) -> dict[str, str]:
    try:
        listed = json.loads((out / MANIFEST).read_text(encoding="utf-8"))["files"]
        return {
            name: digest
            for name, digest in listed
            if _is_inside(out / name, out) and (out / name).is_file()
            if sha256((out / name).read_bytes()).hexdigest() == digest
        }
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _write_manifest(stage: str, out: Path, files: list[tuple[str, str]]) -> None:
    contents = json.dumps({"schema_version": SCHEMA_VERSION, "files": files})
    Path(stage, MANIFEST).write_text(contents, encoding="utf-8")
    Path(stage, MANIFEST).replace(out / MANIFEST)


def _is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


@contextlib.contextmanager
def stops_handled_by(handler: Any) -> Iterator[None]:
    """A request to stop that is ignored, as under `nohup`, stays so."""
    with contextlib.ExitStack() as stack:
        for stop in _STOPS:
            if signal.getsignal(stop) is not signal.SIG_IGN:
                stack.callback(signal.signal, stop, signal.signal(stop, handler))
        yield
