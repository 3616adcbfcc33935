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


def markdown(name: str) -> str:
    """`name` is a function of `figures`, which gives a sentence, a list of them or a table."""
    found = getattr(figures, name)(recorded("benchmark"))
    if isinstance(found, figures.Table):
        rows = [found.header, ["---"] * len(found.header), *found.rows]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"{found}\n" if isinstance(found, str) else "".join(f"- {line}\n" for line in found)


def renewed(text: str) -> str:
    return BLOCK.sub(lambda block: f"{block[1]}\n{markdown(block[2])}\n", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(renewed(page.read_text(encoding="utf-8")), encoding="utf-8")
