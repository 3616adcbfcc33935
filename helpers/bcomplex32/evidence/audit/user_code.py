"""Runs the user's Python files, and tells their frames from ours in a stack."""

import contextlib
import linecache
import os
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..._core.frames import rank
from ..quiet import without_colour
from ..records import RequestError

_AUDIT = Path(__file__).parent
EXAMPLES = _AUDIT.parents[1] / "examples"

_QUOTED_FRAME = re.compile(r'File "(.+)", line (\d+).*')

Frame = tuple[str, int]

_roots: list[Path] = []


class UserCodeError(RequestError):
    """The user's code raised. The message is one line, and its note is their traceback."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows, in place of our frames."""
        return [*self.__notes__, str(self)]


def load_function(target: str) -> Callable[..., Any]:
    """Runs the file of `FILE.py:FUNCTION` as a module, and returns the function."""
    file, colon, name = target.rpartition(":")
    if Path(target).name.startswith("saved_model.pb"):
        raise RequestError(f"{target!r} is part of a SavedModel: name its folder")
    if not colon or not all(part.isidentifier() for part in name.split(".")):
        raise RequestError(f"{target!r} names no function: write FILE.py:FUNCTION")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise RequestError(f"{target!r}: there is no file {file!r}")
    module = _run_file(path)
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        own = [n for n, x in vars(module).items() if _module_of(x) == module.__name__]
        raise RequestError(f"{file!r} has no function {name!r}: it defines {own}")
    if isinstance(found, type):
        raise RequestError(f"{target!r} is a class: make an instance in that file, and name that")
    return found


@contextlib.contextmanager
def blamed_on(what: str) -> Iterator[None]:
    """Turns any error of the block into a UserCodeError."""
    try:
        yield
    except RequestError:
        raise
    except (Exception, SystemExit) as error:
        blamed = UserCodeError(f"{what} raised {describe_error(error)}")
        blamed.add_note(user_traceback(error))
        raise blamed from None


def describe_error(error: BaseException) -> str:
    """The error in one line, with the user's line if it has one."""
    frames = [(f.filename, f.lineno or 0) for f in traceback.extract_tb(error.__traceback__)]
    text = without_colour(str(getattr(error, "message", None) or error))
    # An op that fails in a graph has the stack that made it in its message, around the cause.
    quoted = [(_whole_path(file), int(line)) for file, line in _QUOTED_FRAME.findall(text)]
    own = [frame for frame in frames if not _is_audit(frame[0])]
    source = innermost_source(own) or innermost_source(quoted)
    text = re.split("The op is created at|tf2xla conversion failed", text)[0]
    cause = " ".join(_QUOTED_FRAME.sub("", text).split())
    cause = cause if len(cause) <= 400 else f"{cause[:250]} ... {cause[-150:]}"
    return f"{type(error).__name__}{f' at {source}' if source else ''}: {cause}".removesuffix(": ")


def user_traceback(error: BaseException) -> str:
    """The traceback, and those of its causes, with only the user's frames."""
    whole = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = whole
    while link:
        link.stack[:] = [frame for frame in link.stack if _rank(frame.filename)]
        link = link.__cause__ or link.__context__
    return without_colour("".join(whole.format())).rstrip()


def innermost_source(frames: Sequence[Frame]) -> str | None:
    """`file.py:LINE` for a stack, outermost frame first. Whoever called the audit is not blamed."""
    start = max((i + 1 for i, (file, _) in enumerate(frames) if _is_audit(file)), default=0)
    best = max(reversed(frames[start:]), key=lambda frame: _rank(frame[0]), default=None)
    return f"{short_path(best[0])}:{best[1]}" if best and _rank(best[0]) else None


def short_path(file: str) -> str:
    """The path as the user would type it here."""
    path = Path(file)
    bases = [base for base in (EXAMPLES, Path.cwd()) if path.is_relative_to(base)]
    return str(path.relative_to(bases[0])) if bases else file


def _whole_path(file: str) -> str:
    """XLA's messages drop the folders that a stack's files have in common."""
    modules = [module for module in sys.modules.values() if isinstance(module, types.ModuleType)]
    files = (str(vars(module).get("__file__")) for module in modules)
    return next((whole for whole in files if whole.endswith(f"{os.sep}{file}")), file)


def _is_audit(file: str) -> bool:
    return file.startswith(f"{_AUDIT}{os.sep}")


def _rank(file: str) -> int:
    return 2 if Path(file).parent == EXAMPLES else rank(file)


def _module_of(value: Any) -> str | None:
    return getattr(value, "__module__", None) if callable(value) else None


def _run_file(path: Path) -> types.ModuleType:
    """As `import` would, but never from a cache: the file may have just been edited."""
    root = path.parent
    package: list[str] = []
    while (root / "__init__.py").is_file():
        root, package = root.parent, [root.name, *package]
    _import_from(root)
    module = types.ModuleType(".".join([*package, f"_audited_{len(_roots)}"]))
    module.__file__, module.__package__ = str(path), ".".join(package)
    sys.modules[module.__name__] = module
    linecache.checkcache(str(path))
    with blamed_on(f"loading {short_path(str(path))}"):
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


def _import_from(root: Path) -> None:
    """Puts `root` first, or `old/model.py` would get the `layers.py` that `new/model.py` read."""
    others = set(_roots) - {root}
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        file = str(vars(module).get("__file__")) if isinstance(module, types.ModuleType) else ""
        is_theirs = any(file.startswith((f"{o / top}.py", f"{o / top}{os.sep}")) for o in others)
        if is_theirs and ((root / f"{top}.py").exists() or (root / top).is_dir()):
            del sys.modules[name]
    _roots.append(root)
    sys.path[:] = [str(root), *(entry for entry in sys.path if entry != str(root))]
