"""Writes the benchmark's committed record into the README and the docs. Run it with an
environment's Python, such as `.envs/tf222/bin/python ci/figures.py`.

Each figure stands between `<!-- figures: NAME -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

from bcomplex32.evidence.records import recorded
from bcomplex32.report import figures

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)


def markdown(found: str | figures.Table | list[str] | list[figures.Table]) -> str:
    """What a function of `figures` gives: a sentence, a table, or a list of either."""
    if isinstance(found, str):
        return f"{found}\n"
    if isinstance(found, figures.Table):
        rows = [found.header, ["---"] * len(found.header), *found.rows]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if isinstance(found[0], figures.Table):
        return "\n".join(map(markdown, found))
    return "".join(f"- {line}\n" for line in found)


def renewed(text: str) -> str:
    record = recorded("benchmark")
    return BLOCK.sub(lambda x: f"{x[1]}\n{markdown(getattr(figures, x[2])(record))}\n", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(renewed(page.read_text(encoding="utf-8")), encoding="utf-8")
