"""`bcomplex32 report`, `evidence` and `combine`: the checks with their pages, alone, and joined."""

import argparse
import sys
from pathlib import Path
from typing import Any

from ...evidence.multiply.suite import run_checks
from ...evidence.records import merge
from ...evidence.setup.environment import describe_environment
from ..site import kernel
from ..site.publish import require_room
from ..site.runner import combine_reports, report_files, write_report
from .arguments import workload_from


def report(options: argparse.Namespace) -> dict[str, Any]:
    parameters, workload = workload_from(options)  # refuses here what every notebook would refuse
    notebooks = kernel.find_notebooks(options.only.split(",") if options.only else [])
    environment = describe_environment(workload.device)
    if options.part_of:
        require_room(options.part_of, report_files(notebooks, environment))
    record = write_report(notebooks, parameters.as_json(), environment, options.out)
    return record if options.part_of else _announce(record, options.out)


def evidence(options: argparse.Namespace) -> dict[str, Any]:
    parameters, workload = workload_from(options)
    environment = describe_environment(workload.device)
    print(f"TensorFlow {environment['tensorflow']} on {workload.device.label}", file=sys.stderr)
    checks = []
    for check in run_checks(workload):
        print(f"{check.status:>12}  {check.name}: {check.summary}", file=sys.stderr)
        checks.append(check)
    return merge(checks, environment=environment, parameters=parameters.as_json())


def combine(options: argparse.Namespace) -> dict[str, Any]:
    return _announce(combine_reports(options.reports, options.out), options.out)


def _announce(record: dict[str, Any], out: Path) -> dict[str, Any]:
    print(f"{record['status']}: open {out / 'index.html'}", file=sys.stderr)
    return record
