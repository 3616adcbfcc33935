"""Leads from a node of a graph to the line that made it."""

import re
from collections.abc import Iterator
from typing import Any

from ..._core.internals import function_debug_info
from ..scans import Finding, graph_nodes
from .user_code import Frame, innermost_source

Node = tuple[str, str]  # its function, which is empty for the main graph, and its name
Stacks = dict[Node, list[Frame]]

_GRADIENT_OF = re.compile(r"(?:.*/)?gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")


class Sources:
    """The nodes of a GraphDef, their recorded stacks, and those that were `found` complex."""

    def __init__(self, graph_def: Any, stacks: Stacks, found: list[Finding]) -> None:
        self.stacks = stacks
        self.functions = {f.signature.name: f for f in graph_def.library.function}
        self.nodes = {(function, node.name): node for function, node in graph_nodes(graph_def)}
        self.complex = dict.fromkeys((f.function, f.node) for f in found)

    def of_node(self, function: str, name: str) -> str | None:
        """A node that TensorFlow added by itself takes the line of the nearest complex one."""
        queue, seen = [(function, name)], {(function, name)}
        for node in queue:
            if source := self._recorded(*node):
                return source
            nearby = [n for n in self._neighbours(*node) if n in self.complex and n not in seen]
            queue += nearby
            seen.update(nearby)
        return None

    def _recorded(self, function: str, name: str) -> str | None:
        """A gradient op has no stack of the user's, and takes that of its forward op."""
        if source := innermost_source(self.stacks.get((function, name), [])):
            return source
        if forward := _GRADIENT_OF.match(name):
            candidates = (self._recorded(f, forward[1]) for f in self._forward_functions(function))
            return next(filter(None, candidates), None)
        return None

    def _neighbours(self, function: str, name: str) -> list[Node]:
        """What a signature's or a call's function holds, and what feeds a node."""
        node = self.nodes.get((function, name))
        holders = _callees(node) if node else [function]
        held = [member for member in self.complex if member[0] in holders] if holders else []
        return held + [(function, fed.partition(":")[0]) for fed in (node.input if node else [])]

    def _forward_functions(self, function: str) -> list[str]:
        attributes = self.functions[function].attr if function in self.functions else {}
        if "forward_function_name" in attributes:
            return [attributes["forward_function_name"].s.decode()]
        body = re.sub(r"_grad_\d+.*", "", function)  # of a branch or a loop
        return [body, f"{body}_rewritten"]


def is_backward(function: str, name: str) -> bool:
    """Whether a node belongs to a gradient."""
    marked = re.search(r"(^|/)(gradients(_\d+)?|gradient_tape)/", name)
    return bool(marked) or "__backward_" in function


def traced_stacks(graph: Any) -> Stacks:
    """The stacks of a graph that was traced in this process."""
    stacks = {
        ("", op.name): [(frame.filename, frame.lineno) for frame in op.traceback]
        for op in graph.get_operations()
    }
    for function, info in function_debug_info(graph).items():
        stacks |= {(function, node): stack for node, stack in _stacks(info)}
    return stacks


def saved_stacks(debug_info: Any) -> Stacks:
    """The stacks in a SavedModel's debug file, whose keys are `node@function`."""
    return {(key.partition("@")[2], key.partition("@")[0]): s for key, s in _stacks(debug_info)}


def _callees(node: Any) -> list[str]:
    return [
        f.name for value in node.attr.values() for f in (value.func, *value.list.func) if f.name
    ]


def _stacks(info: Any) -> Iterator[tuple[str, list[Frame]]]:
    files = dict(enumerate(info.files))
    frames = {key: (files.get(f.file_index, ""), f.line) for key, f in info.frames_by_id.items()}
    for key, trace in info.name_to_trace_id.items():
        yield key, [frames[number] for number in info.traces_by_id[trace].frame_id]
