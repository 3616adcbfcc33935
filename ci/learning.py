"""Renews the recorded training runs of notebook 13. Run it with an environment's Python, such as
`.envs/tf222/bin/python ci/learning.py [burgers ...]`. Each training takes about five minutes.
"""

import sys
from pathlib import Path

import tensorflow as tf

from bcomplex32.evidence.models.learning import FORMAT, check_learning, train
from bcomplex32.evidence.records import recorded, to_json
from bcomplex32.evidence.setup.environment import processor

RECORD = Path(__file__).resolve().parents[1] / "helpers/bcomplex32/evidence/recorded/learning.json"
# The task, the number of seeds and the steps. The last one looks for the floor that rounding sets.
TRAININGS = {
    "burgers": ("burgers", 3, 4000),
    "denoiser": ("denoiser", 3, 8000),
    "burgers_longer": ("burgers", 1, 12000),
}


def main(names: list[str]) -> None:
    """Keeps the record of the others. A training that misses the pass rule is recorded too."""
    if unknown := [name for name in names if name not in TRAININGS]:
        sys.exit(f"unknown training {unknown[0]!r}: choose from {', '.join(TRAININGS)}")
    earlier = recorded("learning")
    found = earlier["trainings"] if earlier and earlier["format"] == FORMAT else {}
    for name in names or TRAININGS:
        task, seeds, steps = TRAININGS[name]
        runs = train(task, range(seeds), steps)
        short = {k: [[float(f"{x:.4g}") for x in curve] for curve in runs[k]] for k in runs}
        machine = {"tensorflow": tf.__version__, "processor": processor()}
        found[name] = {"task": task, "run": machine, "steps": steps, "runs": short}
        RECORD.write_text(to_json({"format": FORMAT, "trainings": found}) + "\n", encoding="utf-8")
        check = check_learning(runs)
        print(f"{name}: {check.status}. {check.result}.", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
