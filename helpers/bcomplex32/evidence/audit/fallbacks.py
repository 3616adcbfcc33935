"""Finds everything complex in a port or a SavedModel, and says which line put it there."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..._core.internals import read_saved_model
from ..._porting.rules.walk import KEPT_SCOPE
from ..records import Check, RequestError, judge
from ..scans import Finding, count_hlo_types, graph_nodes, hlo_stages, scan_graphdef
from .side import Side
from .sources import Sources, is_backward, saved_stacks, traced_stacks
from .user_code import describe_error

TITLES = {"graphdef": "The GraphDef holds nothing complex", "hlo": "The HLO holds nothing complex"}

_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
# What TensorFlow adds around a kept op, to sum its gradients and pass them to calls and loops.
_CARRIERS = re.compile(
    "signature|AddN|Const|FakeParam|Fill|Identity|ZerosLike|.*(TensorList|Optional).*"
    "|(Stateless)?(If|Case|While)|(Stateful)?PartitionedCall"
)
_SAVING = re.compile("__inference__traced_(save|restore)_")
_NAMED_IN_SUMMARY = 5

# Something complex: its `function`, `node`, `op` and `dtypes`, `where` it was seen (graphdef or
# hlo), its `direction` (forward or backward), and its `source` (`file.py:LINE`, or None).
Place = dict[str, Any]


def check_traced(port: Side, mode: str) -> Check:
    """Scans the port's GraphDef if `mode` is graph, and its HLO if it is xla."""
    kind = "graphdef" if mode == "graph" else "hlo"
    try:
        function = port.traced(mode)
        hlo = hlo_stages(function, port.arguments, port.weights) if mode == "xla" else {}
    except Exception as error:
        summary = f"There is none to scan, since {mode} mode cannot run ({describe_error(error)})."
        return Check(f"audit_{kind}", TITLES[kind], "inconclusive", summary, {"places": []})

    graph = port.graph(mode)
    outputs = tf.nest.flatten(graph.structured_outputs.outputs)
    leaks = any(output.dtype.is_complex for output in outputs)
    scan = _scan(graph.as_graph_def(), lambda: traced_stacks(graph), kind, leaks)
    passes = "forward and backward" if port.weights else "forward only"
    if mode == "graph":
        success = f"No complex dtype or op, {passes}, in any function, branch or loop body"
        return _judged(kind, scan, success)

    # The HLO says whether anything is complex, and the graph that XLA compiled says where.
    counts = count_hlo_types("\n".join(hlo.values()))
    if not (counts["c64"] or counts["c128"]):
        scan["places"] = []
    elif not (scan["places"] or scan["kept"]):
        scan["places"] = [_place(Finding("", "the HLO", "XLA's own code", ()), None, kind)]
    return _judged(kind, scan, f"Neither c64 nor c128, {passes}, before or after optimisation")


def check_saved(directory: Path) -> Check:
    """Scans a SavedModel's file. Nothing of it is loaded into TensorFlow, and nothing runs."""
    try:
        model, info = read_saved_model(str(directory))
    except (OSError, UnicodeError, tf.errors.OpError):
        if any(directory.glob("saved_model.pb*")):
            raise RequestError(f"{str(directory)!r} cannot be read: save it again") from None
        model = None
    if not (model and model.meta_graphs):
        raise RequestError(
            f"{str(directory)!r} holds no saved_model.pb with a graph: name a folder that "
            "tf.saved_model.save wrote, or FILE.py:FUNCTION"
        )
    graph_def, names = tf.compat.v1.GraphDef(), set()
    for graph in model.meta_graphs:  # a signature's inputs and outputs are among its nodes
        graph_def.MergeFrom(graph.graph_def)
        names.update(graph.signature_def)
    signatures = sorted(name for name in names if not name.startswith("__saved_model_"))
    success = f"No complex dtype or op in any function or signature ({', '.join(signatures)})"
    check = _judged("graphdef", _scan(graph_def, lambda: saved_stacks(info), "graphdef"), success)
    functions = [function.signature.name for function in graph_def.library.function]
    if check.status == "passed" and not signatures and all(map(_SAVING.match, functions)):
        summary = "The model holds no function and no signature, so there is nothing to scan."
        return replace(check, status="inconclusive", summary=summary)
    if check.status == "failed" and not info.name_to_trace_id:
        hint = " For lines, save with options=tf.saved_model.SaveOptions(save_debug_info=True)."
        return replace(check, summary=check.summary + hint)
    return check


def _scan(
    graph_def: Any, stacks: Callable[[], Any], kind: str, leaks: bool = False
) -> dict[str, Any]:
    """The complex places, the kept ops, and the Python calls that hide their insides."""
    found = scan_graphdef(graph_def)
    kept, findings = _apart_from_kept(found, leaks)
    opaque = [(f, node.name) for f, node in graph_nodes(graph_def) if node.op in _PYTHON_OPS]
    sources = Sources(graph_def, stacks() if findings or opaque else {}, found)
    places = [_place(x, sources.of_node(x.function, x.node), kind) for x in findings]
    hidden = {sources.of_node(function, node) or node for function, node in opaque}
    return {"places": places, "kept": kept, "hidden": sorted(hidden)}


def _place(finding: Finding, source: str | None, where: str) -> Place:
    dtypes = sorted({re.sub("^(DT|TFT)_|_REF$", "", name).lower() for name in finding.dtypes})
    direction = "backward" if is_backward(finding.function, finding.node) else "forward"
    about = {"source": source, "where": where, "direction": direction, "dtypes": dtypes}
    return finding._asdict() | about


def _apart_from_kept(findings: list[Finding], leaks: bool) -> tuple[list[str], list[Finding]]:
    """The types of the ops that `bc.port` was told to keep, and all other findings.

    An op that only carries a complex value matters if another op reads it, which is then found, or
    if the port returns it, which `leaks` says.
    """
    inside = [found for found in findings if KEPT_SCOPE in found.node]
    forward = {found.op for found in inside if not is_backward(found.function, found.node)}
    kept = sorted(forward - {"Complex", "Real", "Imag"})
    if not kept:
        return [], findings
    outside = (found for found in findings if KEPT_SCOPE not in found.node)
    return kept, [found for found in outside if leaks or not _CARRIERS.fullmatch(found.op)]


def _judged(kind: str, scan: dict[str, Any], success: str) -> Check:
    name, title, origins = f"audit_{kind}", TITLES[kind], [*by_origin(scan["places"])]
    if scan["hidden"] and not origins:
        summary = f"The scan cannot see into the Python call at {', '.join(scan['hidden'])}."
        return Check(name, title, "inconclusive", summary, scan)
    more = " and more" if origins[_NAMED_IN_SUMMARY:] else ""
    faults = [f"complex at {', '.join(origins[:_NAMED_IN_SUMMARY])}{more}"] if origins else []
    if scan["kept"]:
        title += " but the kept ops"
        success += f", but for what you chose to keep: {', '.join(scan['kept'])}"
    return judge(name, title, faults, f"{success}.", scan)


def by_origin(places: list[Place]) -> dict[str, list[Place]]:
    """The places under their lines, in order, and then those with no line under their nodes."""

    def order(place: Place) -> tuple[bool, str, int]:
        file, _, line = (place["source"] or ":0").rpartition(":")
        return not file, file, int(line)

    groups: dict[str, list[Place]] = {}
    for place in sorted(places, key=order):
        nameless = f"{place['node'] or place['function']} (no source recorded)"
        groups.setdefault(place["source"] or nameless, []).append(place)
    return groups
