"""`bcomplex32 evidence`: the checks, without their notebooks."""

import argparse
import sys
from typing import Any

from ...evidence.multiply.suite import run_checks
from ...evidence.records import merge
from ...evidence.setup.environment import describe_environment
from .arguments import workload_from


def run(options: argparse.Namespace) -> dict[str, Any]:
    parameters, workload = workload_from(options)
    environment = describe_environment(workload.device)
    print(f"TensorFlow {environment['tensorflow']} on {workload.device.label}", file=sys.stderr)
    checks = []
    for check in run_checks(workload):
        print(f"{check.status:>12}  {check.name}: {check.summary}", file=sys.stderr)
        checks.append(check)
    return merge(checks, environment=environment, parameters=parameters.as_json())
