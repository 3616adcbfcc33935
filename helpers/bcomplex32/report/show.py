"""Tables, dumps and answers as notebook outputs. Whatever they are given stays text."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

from IPython.display import display

from ..evidence.records import Check
from .cells import LEAD_KEY


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A table. Whole numbers get separators and floats four digits; pass text for anything else."""
    body = [[_text(value) for value in row] for row in rows]
    head = "".join(f'<th scope="col">{escape(name)}</th>' for name in header)
    cells = ("".join(f"<td>{escape(text)}</td>" for text in row) for row in body)
    lines = "".join(f"<tr>{row}</tr>\n" for row in cells)
    _display(
        f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{lines}</tbody>\n</table>",
        "\n".join(" | ".join(row) for row in [header, *body]),
    )


def facts(values: Mapping[str, Any], header: Sequence[str] = ("Fact", "Value")) -> None:
    """A table of names and values."""
    table(header, values.items())


def dump(title: str, text: str) -> None:
    """Long text, collapsed under its title."""
    label = f"{title} ({len(text.splitlines()):,} lines)"
    html = f"<details><summary>{escape(label)}</summary><pre>{escape(text)}</pre></details>"
    _display(html, label)


def source(*functions: Callable[..., Any]) -> None:
    """The code that really runs, so that the notebook holds no copy to fall behind."""
    code = "\n\n".join(inspect.getsource(function) for function in functions)
    display({"text/markdown": f"```python\n{code}```", "text/plain": code}, raw=True)


def answer(word: str, status: str, checks: Sequence[Check], metadata: dict[str, Any]) -> None:
    """The answer in a word, then each check's finding."""
    parts = [(f"{check.title}: {check.status}.", check.summary) for check in checks]
    items = [f"<b>{escape(head)}</b> {escape(text)}" for head, text in parts]
    _display(_box(word, items, status), "\n".join([word, *map(" ".join, parts)]), metadata)


def measured(*checks: Check) -> None:
    """Each check's measured result. It may vary, so its cell is not for nbval to compare."""
    for check in checks:
        text = f"{check.result}."
        _display(f"<p><b>Measured:</b> {escape(text)}</p>", f"Measured: {text}")


def lead(verdict: str, lines: Sequence[str], style: str) -> None:
    """An answer with measured figures, which a page shows first. `style` is a status."""
    html = _box(f"{verdict}.", map(escape, lines), style)
    _display(html, "\n".join([f"{verdict}.", *lines]), {LEAD_KEY: True})


def _box(title: str, items: Iterable[str], status: str) -> str:
    """`items` are HTML."""
    style, listed = status.replace(" ", "-"), "".join(f"<li>{item}</li>\n" for item in items)
    heading = f"<p><strong>{escape(title)}</strong></p>"
    return f'<div class="answer {style}">{heading}\n<ul>\n{listed}</ul></div>'


def _display(html: str, plain: str, metadata: dict[str, Any] | None = None) -> None:
    display({"text/html": html, "text/plain": plain}, metadata=metadata, raw=True)


def _text(value: Any) -> str:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    return "none" if value in (None, "") else str(value)
