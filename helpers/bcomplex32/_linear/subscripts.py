"""Reads einsum's arguments in any of NumPy's forms, and makes the output explicit."""

import re
import string
from typing import Any

import tensorflow as tf

Labels = list[Any]  # for each axis a letter, or a negative number if `...` stands for it

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in NumPy's order


def parse(first: Any, *rest: Any) -> tuple[list[str], str, list[Any]]:
    """The operands' terms, the output's term and the operands."""
    subscripts, operands = (
        (first, [*rest]) if isinstance(first, str) else _from_sublists(first, *rest)
    )
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"einsum: {subscripts!r} is not of the form 'ij,...jk->...ik'")
    if len(terms) != len(operands):
        raise ValueError(f"einsum: {subscripts!r} names {len(terms)} operands, not {len(operands)}")
    if not arrow:
        output = "..." + "".join(label for label in _LETTERS if inputs.count(label) == 1)
    return terms, output if "..." in inputs else output.replace("...", ""), operands


def axes(term: str) -> list[tuple[str, int]]:
    """Each label with its axis. Those behind an ellipsis count from the end."""
    front, _, back = term.partition("...")
    return list(zip(front + back, [*range(len(front)), *range(-len(back), 0)], strict=True))


def labels_in(equation: str, *shapes: tf.TensorShape) -> list[Labels] | None:
    """Those of each operand and the result. None for a diagonal, or an unknown or wrong rank."""
    *terms, output = equation.replace("->", ",").split(",")
    if any(shape.rank is None for shape in shapes):
        return None
    spare = [shape.rank - len(axes(term)) for term, shape in zip(terms, shapes, strict=True)]
    labels = [*map(_spelt_out, [*terms, output], [*spare, max(spare)])]
    fits = [*map(len, labels[:-1])] == [shape.rank for shape in shapes]
    return labels if fits and all(len(set(own)) == len(own) for own in labels) else None


def _spelt_out(term: str, count: int) -> Labels:
    front, ellipsis, back = term.partition("...")
    return [*front, *range(-count if ellipsis else 0, 0), *back]


def of_matmul(transpose_a: bool, transpose_b: bool) -> str:
    """The equation of a matrix product."""
    return f"...{'ji' if transpose_a else 'ij'},...{'kj' if transpose_b else 'jk'}->...ik"


def kept(terms: list[str], later: list[str]) -> str:
    """The term of a partial result: those of its labels that `later` terms still need."""
    present, needed = "".join(terms), "".join(later)
    labels = "".join(label for label in _LETTERS if label in present and label in needed)
    return "..." * ("..." in present) + labels


def _from_sublists(*arguments: Any) -> tuple[str, list[Any]]:
    """Turns `a, [0, 1], b, [1, 2], [0, 2]` into `"AB,BC->AC"` and the operands."""
    count = len(arguments) // 2
    lists = [*arguments[1::2], *arguments[2 * count :]]
    try:
        letters: dict[Any, str] = dict([(..., "..."), *enumerate(_LETTERS)])
        terms = ["".join(letters[label] for label in labels) for labels in lists]
    except (TypeError, KeyError):
        raise TypeError(
            "einsum: subscripts must be a string, or after each operand a list of numbers below 52"
        ) from None
    return "->".join([",".join(terms[:count]), *terms[count:]]), [*arguments[: 2 * count : 2]]
