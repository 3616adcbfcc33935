"""Runs an audit for notebook 08 and for the command, which hands the notebook what it found."""

import json
import os
from pathlib import Path
from typing import Any

from ..evidence.audit import Audit, audit
from ..evidence.records import Check
from .parameters import Parameters

# Names a file of checks that are done already, so that the user's code runs once and not twice.
CHECKS_FILE = "BCOMPLEX32_AUDIT_CHECKS"


def run_audit(parameters: Parameters, port: Any, reference: Any, **options: Any) -> Audit:
    """Audits what the parameters name. `options` are those of `evidence.audit.audit`."""
    if done := os.environ.get(CHECKS_FILE):
        subject, checks = json.loads(Path(done).read_text(encoding="utf-8"))
        return Audit(subject, {check["name"]: Check(**check) for check in checks})
    port, reference = (str(target) if target else None for target in (port, reference))
    data, shape, seed = parameters.data, parameters.shape, parameters.seed
    return audit(port, reference, data, shape=shape, seed=seed, **options)
