"""A notebook's first and last steps: take the parameters, give the answer, assert it."""

import ast
import gc
import os
import sys
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf
from IPython import get_ipython
from IPython.display import clear_output, display

from ..evidence.records import Check, verdict
from ..evidence.setup.environment import describe_environment
from ..evidence.setup.workload import Workload
from . import plots, show
from .cells import RECORDS_KEY, Inconclusive
from .parameters import Parameters, refuse_unknown

_ANSWERS = {
    "passed": "Yes.",
    "failed": "No.",
    "inconclusive": "This run cannot tell.",
    "not run": "Not run.",
}


@dataclass
class Run:
    """One execution of one notebook."""

    parameters: Parameters
    workload: Workload
    environment: dict[str, Any]
    checks: list[Check] = field(default_factory=list)
    is_led: bool = False

    def answer(self, *checks: Check, after_lead: bool = False) -> None:
        """Shows the answer to the notebook's question, and hands its records to the runner.

        `after_lead` says that `show.lead` has given the answer. That may be a loss, so no pass is
        shown under it.
        """
        self.checks += checks
        self.is_led |= after_lead
        status = verdict(check.status for check in checks)
        records = {"environment": self.environment, "checks": [c.as_json() for c in checks]}
        metadata = {RECORDS_KEY: records}
        if not after_lead:
            show.answer(_ANSWERS[status], status, checks, metadata)
        elif unmet := [c for c in checks if c.status in ("failed", "inconclusive")]:
            show.answer("What was found", status, unmet, metadata)
        else:
            text = "The sections below explain each of these lines."
            display({"text/markdown": text, "text/plain": text}, metadata=metadata, raw=True)

    def conclude(self) -> None:
        """Fails the notebook unless its checks hold. It comes last, so that a failure is shown."""
        for status, error in {"failed": AssertionError, "inconclusive": Inconclusive}.items():
            if unmet := [check for check in self.checks if check.status == status]:
                raise error(" ".join(f"[{check.name}] {check.summary}" for check in unmet))
        if not self.is_led:
            print("; ".join(f"{check.name}: {check.status}" for check in self.checks))


def start(
    device: Any, tf_version: Any, shape: Any, seed: Any, data: Any, *, spectra: bool = True
) -> Run:
    """Checks the parameters, takes the device, builds the workload and says what it runs on.

    A notebook that reads `data` in its own way asks for no `spectra`.
    """
    gc.freeze()  # or tracing has Python search TensorFlow's million objects again and again
    _quiet_tensorflow()
    _refuse_misspelt_parameters()
    parameters = Parameters.parse(device, tf_version, shape, seed, data)
    workload = (parameters if spectra else replace(parameters, shape=(1,), data=None)).workload()
    environment = describe_environment(workload.device)
    plots.use_style()

    clear_output()  # of what TensorFlow logged while it loaded
    source = f"from {parameters.data.name}" if parameters.data else f"from seed {parameters.seed}"
    place = f"{workload.device.label} (asked for: {parameters.device})"
    print(f"TensorFlow {environment['tensorflow']} on {place}")
    if spectra:
        note = workload.note and f", but {workload.note}"
        print(f"Signal and filter of shape {workload.signal.shape}, {source}{note}")
    return Run(parameters, workload, environment)


def _quiet_tensorflow() -> None:
    tf.get_logger().setLevel("WARNING")  # its notes name temporary folders
    # ipykernel copies the C++ log into the cells. Send it to the kernel's terminal alone.
    terminal = getattr(sys.stderr, "_original_stdstream_copy", None)
    if terminal is not None:
        os.dup2(terminal, 2)


def _refuse_misspelt_parameters() -> None:
    """Compares the cell that papermill injected with the cells that ran before it."""
    shell = get_ipython()
    declared: dict[str, None] = {}
    for source in shell.user_ns["In"] if shell else []:
        if declared and source.startswith("# Parameters\n"):
            # papermill's --inject-paths adds parameters of its own.
            given = [x for x in _assigned_names(source) if not x.startswith("PAPERMILL_")]
            refuse_unknown(given, declared)
        declared |= dict.fromkeys(_assigned_names(source))


def _assigned_names(source: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # an interactive session remembers its typing errors too
        return []
    return [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
