"""Finds everything complex in a port or a SavedModel, and says which line put it there."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf import message, text_format

from ..._core.internals import GraphDebugInfo, SavedModel
from ..._porting.rules.walk import KEPT_SCOPE
from ..records import Check, RequestError, judge
from ..scans import HLO_STAGES, Finding, count_hlo_types, graph_nodes, scan_graphdef
from .side import Side
from .sources import Sources, is_backward, saved_stacks, traced_stacks
from .user_code import describe_error

TITLES = {"graphdef": "The GraphDef holds nothing complex", "hlo": "The HLO holds nothing complex"}
NO_SOURCE = "no source recorded"

_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
# What TensorFlow adds around a kept op, to sum its gradients and pass them to calls and loops.
_CARRIERS = re.compile(
    "signature|AddN|Const|FakeParam|Fill|Identity|ZerosLike|.*(TensorList|Optional).*"
    "|(Stateless)?(If|Case|While)|(Stateful)?PartitionedCall"
)
_SAVING = re.compile("__inference__traced_(save|restore)_")
_NAMED_IN_SUMMARY = 3


class Place(NamedTuple):
    """Something complex. `source` is `file.py:LINE`, or None if none was recorded."""

    source: str | None
    where: str  # graphdef or hlo
    direction: str  # forward or backward
    function: str
    node: str
    op: str
    dtypes: tuple[str, ...]


def check_traced(port: Side, mode: str) -> Check:
    """Scans the port's GraphDef if `mode` is graph, and its HLO if it is xla."""
    kind = "graphdef" if mode == "graph" else "hlo"
    try:
        function = port.traced(mode)
        texts = {}
        if mode == "xla":
            compiler_ir = function.experimental_get_compiler_ir(port.arguments, port.weights)
            texts = {stage: compiler_ir(stage=stage) for stage in HLO_STAGES}
    except Exception as error:
        summary = f"There is none to scan, since {mode} mode cannot run ({describe_error(error)})."
        return Check(f"audit_{kind}", TITLES[kind], "inconclusive", summary, {"places": []})

    graph = port.graph(mode)
    outputs = tf.nest.flatten(graph.structured_outputs.outputs)
    leaks = any(output.dtype.is_complex for output in outputs)
    scan = _scan([graph.as_graph_def()], lambda: traced_stacks(graph), kind, leaks)
    passes = "forward and backward" if port.weights else "forward only"
    if mode == "graph":
        success = f"No complex dtype or op, {passes}, in any function, branch or loop body"
        return _judged(kind, scan, success)

    # The HLO says whether anything is complex, and the graph that XLA compiled says where.
    tokens = {stage: count_hlo_types(text) for stage, text in texts.items()}
    if not any(counts["c64"] or counts["c128"] for counts in tokens.values()):
        scan["places"] = []
    elif not (scan["places"] or scan["kept"]):
        scan["places"] = [Place(None, kind, "forward", "", "the HLO", "XLA's own code", ())]
    success = f"Neither c64 nor c128, {passes}, before or after optimisation"
    return _judged(kind, scan | {"tokens": tokens}, success)


def check_saved(directory: Path) -> Check:
    """Scans a SavedModel's file. Nothing of it is loaded into TensorFlow, and nothing runs."""
    model = _parse(directory, "saved_model.pb", SavedModel())
    if not model.meta_graphs:
        model = _parse(directory, "saved_model.pbtxt", model)
    if not model.meta_graphs:
        raise RequestError(
            f"{str(directory)!r} holds no saved_model.pb with a graph: name a folder that "
            "tf.saved_model.save wrote, or FILE.py:FUNCTION"
        )
    info = _parse(directory, "debug/saved_model_debug_info.pb", GraphDebugInfo())
    signatures, places = {}, []
    for graph in model.meta_graphs:
        for name, signature in sorted(graph.signature_def.items()):
            if name.startswith("__saved_model_"):
                continue
            tensors = sorted([*signature.inputs.items(), *signature.outputs.items()], key=str)
            signatures[name] = {key: tf.as_dtype(t.dtype).name for key, t in tensors if t.dtype}
            places += [
                Place(None, "graphdef", "forward", name, key, "signature", (dtype,))
                for key, dtype in signatures[name].items()
                if "complex" in dtype
            ]
    graph_defs = [graph.graph_def for graph in model.meta_graphs]
    success = f"No complex dtype or op in any function or signature ({', '.join(signatures)})"
    scan = _scan(graph_defs, lambda: saved_stacks(info), "graphdef")
    scan |= {"places": places + scan["places"], "signatures": signatures}
    check = _judged("graphdef", scan, success)
    functions = [f.signature.name for graph in graph_defs for f in graph.library.function]
    if check.status == "passed" and not signatures and all(map(_SAVING.match, functions)):
        summary = "The model holds no function and no signature, so there is nothing to scan."
        return replace(check, status="inconclusive", summary=summary)
    if check.status == "failed" and not info.name_to_trace_id:
        hint = " For lines, save with options=tf.saved_model.SaveOptions(save_debug_info=True)."
        return replace(check, summary=check.summary + hint)
    return check


def _scan(
    graph_defs: Sequence[Any], stacks: Callable[[], Any], kind: str, leaks: bool = False
) -> dict[str, Any]:
    """The complex places, the kept ops, and the Python calls that hide their insides."""
    places, hidden, kept, nodes = [], set(), set(), 0
    for graph_def in graph_defs:
        types, findings = _apart_from_kept(scan_graphdef(graph_def), leaks)
        kept.update(types)
        every = list(graph_nodes(graph_def))
        nodes += len(every)
        opaque = [(function, node.name) for function, node in every if node.op in _PYTHON_OPS]
        if findings or opaque:
            sources = Sources(graph_def, stacks())
            hidden |= {sources.of_node(*node) or f"{node[1]} ({NO_SOURCE})" for node in opaque}
            for function, node, op, enums in findings:
                dtypes = sorted({re.sub("^(DT|TFT)_|_REF$", "", name).lower() for name in enums})
                source = sources.of_node(function, node)
                direction = "backward" if is_backward(function, node) else "forward"
                places.append(Place(source, kind, direction, function, node, op, (*dtypes,)))
    return {"places": places, "kept": sorted(kept), "hidden": sorted(hidden), "nodes": nodes}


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
    name, title, places = f"audit_{kind}", TITLES[kind], scan["places"]
    details = scan | {"places": [place._asdict() for place in places]}
    if scan["hidden"] and not places:
        summary = f"The scan cannot see into the Python call at {', '.join(scan['hidden'])}."
        return Check(name, title, "inconclusive", summary, details)
    lines = sorted({place.source for place in places if place.source}, key=by_line)
    faults = [f"complex at {', '.join(lines)}"] if lines else []
    if places and not lines:
        nodes = list(dict.fromkeys(place.node or place.function for place in places))
        more = " and more" if nodes[_NAMED_IN_SUMMARY:] else ""
        faults.append(f"complex in {', '.join(nodes[:_NAMED_IN_SUMMARY])}{more} ({NO_SOURCE})")
    if scan["kept"]:
        title += " but the kept ops"
        success += f", but for what you chose to keep: {', '.join(scan['kept'])}"
    return judge(name, title, faults, f"{success}.", details)


def by_line(source: str) -> tuple[str, int]:
    """The order in which to list sources."""
    file, _, line = source.rpartition(":")
    return file, int(line)


def _parse(directory: Path, name: str, proto: Any) -> Any:
    """`proto`, filled from the file if there is one."""
    path = directory / name
    try:
        if path.is_file() and path.suffix == ".pbtxt":
            text_format.Parse(path.read_bytes(), proto)
        elif path.is_file():
            proto.ParseFromString(path.read_bytes())
    except (message.DecodeError, text_format.ParseError, OSError) as error:
        raise RequestError(f"{str(path)!r} cannot be read ({error}): save it again") from None
    return proto
