"""The flags of every subcommand, and the parameters that they stand for."""

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NoReturn

from ...evidence.records import RequestError
from ...evidence.setup.workload import Workload
from ..parameters import Parameters


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bcomplex32", description="Evidence that complex bf16 pairs work.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about)

    report = add("report", "run the notebooks and write a report to open in a browser")
    _add_parameters(report)
    _add_out(report)
    report.add_argument("--only", metavar="01,04", help="run only the notebooks with these numbers")
    # Where ci/report.py will combine this run with others: a folder to refuse now, not at the end.
    report.add_argument("--part-of", type=Path, help=argparse.SUPPRESS)

    _add_parameters(add("evidence", "run the checks alone and print their record"))

    audit = add(
        "audit",
        "say what your complex64 code gains on pairs, or check your port, SavedModel or data "
        "(runs the Python files given)",
    )
    audit.add_argument("port", nargs="?", metavar="FILE.py:FUNCTION|SAVED_MODEL_DIR")
    audit.add_argument(
        "--reference",
        metavar="FILE.py:FUNCTION",
        help="the complex64 original; with no port, audits bc.port of it",
    )
    audit.add_argument("--keep", metavar="fft,linalg", help="ops that bc.port leaves complex")
    audit.add_argument(
        "--recompute",
        nargs="?",
        const="true",
        metavar="true|bfloat16",
        help="audit bc.port with this setting; without the flag, both are measured briefly",
    )
    audit.add_argument(
        "--precision",
        metavar="float32|bfloat16",
        help="audit bc.port with this setting; without the flag, bfloat16 is measured briefly",
    )
    audit.add_argument("--min-snr", default=35, metavar="DB", help="the pass mark (default: 35)")
    audit.add_argument(
        "--skip", metavar="A,B", help="of gradients, graph, xla, saved_model, timing"
    )
    _add_parameters(audit, "inputs", "arrays named after the parameters")
    _add_out(audit, "audit-report")

    benchmark = add("benchmark", "time the pair path beside complex64 and other alternatives")
    benchmark.add_argument("--device", default="auto", metavar="auto|cpu|gpu")
    benchmark.add_argument(
        "--only",
        metavar="models,exp",
        help="only these tasks, or: models, chains, operations, exports",
    )
    benchmark.add_argument(
        "--settings", metavar="port,recompute", help="train the models only so, and in complex64"
    )
    benchmark.add_argument(
        "--sizes",
        metavar="96,65536",
        help="in elements (default: 96 and 2^22); training steps take the largest",
    )
    benchmark.add_argument("--out", type=Path, metavar="FILE", help="also write the record here")
    benchmark.add_argument(
        "--update",
        action="store_true",
        help="keep the rest of the record in --out",
    )

    export = add(
        "export", "write a function as an ONNX or LiteRT file (runs the Python file given)"
    )
    export.add_argument("function", metavar="FILE.py:FUNCTION")
    export.add_argument(
        "--data", required=True, metavar="FILE", help="example arrays, named after the parameters"
    )
    export.add_argument("--out", required=True, type=Path, metavar="FILE.onnx|FILE.tflite")
    export.add_argument(
        "--dynamic-axes", default="", metavar="0,1", help="axes that may have any length"
    )
    export.add_argument(
        "--quantize", choices=["float16", "int8"], help="store the weights in this dtype"
    )

    combine = add("combine", "set reports from several versions or devices side by side")
    combine.add_argument("reports", nargs="+", type=Path, metavar="REPORT_DIR")
    _add_out(combine)
    return parser


def parameters_from(options: argparse.Namespace) -> Parameters:
    """The checked parameters that the flags give."""
    given = {field.name: getattr(options, field.name) for field in fields(Parameters)}
    if given["data"] == "":  # an unset shell variable must not pass as a run on the user's data
        raise RequestError("--data is empty: name a file, or leave the option out")
    return Parameters.parse(**{k: value for k, value in given.items() if value is not None})


def workload_from(options: argparse.Namespace) -> tuple[Parameters, Workload]:
    """The workload that the flags describe, and the parameters with its true shape."""
    parameters = parameters_from(options)
    workload = parameters.workload()
    shape = workload.signal.shape
    if options.shape and shape != parameters.shape:
        raise RequestError(f"--shape is {parameters.shape}, but --data has {shape}: leave it out")
    return replace(parameters, shape=shape), workload


def _add_parameters(
    parser: argparse.ArgumentParser,
    seeded: str = "signal and filter",
    data: str = "complex arrays `signal` and `filter`, or a signal alone",
) -> None:
    parser.add_argument("--device", metavar="auto|cpu|gpu", help="auto takes a GPU if there is one")
    parser.add_argument("--tf-version", metavar="X.Y", help="stop unless this TensorFlow runs")
    parser.add_argument("--shape", metavar="2,3,16", help=f"of the seeded {seeded}")
    parser.add_argument("--seed", metavar="N", help=f"of the seeded {seeded} (default: 0)")
    formats = (
        "in a NumPy, MATLAB, HDF5 or raw IQ file. Options follow its name: "
        "FILE::sample_type=float32|int16|int8|uint8 for raw IQ, FILE::group=NAME for one HDF5 "
        "group, FILE::last_axis=complex for a last axis of real and imaginary parts"
    )
    parser.add_argument("--data", metavar="FILE", help=f"{data}, {formats}")


def _add_out(parser: argparse.ArgumentParser, name: str = "report") -> None:
    parser.add_argument("--out", type=Path, default=name, metavar="DIR", help=f"default: {name}")


class _Parser(argparse.ArgumentParser):
    """Refuses in one line like the rest, and takes no abbreviation for an option."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise RequestError(f"{message} (see --help)")
