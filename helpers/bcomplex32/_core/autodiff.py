"""Gradients and forward-mode derivatives of functions on Pairs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..pair import Pair, is_named_pair, is_pair, refuse_ambiguous_lists
from . import internals
from .convert import as_pair, checked_pair, is_tensor
from .operands import operand_planes
from .precision import round_once

CONVENTIONS: dict[str, Callable[[Pair], Pair]] = {
    "tensorflow": lambda gradient: gradient,
    "wirtinger": lambda gradient: Pair(gradient.real * 0.5, gradient.imag * 0.5),
    "jax": lambda gradient: Pair(gradient.real, -gradient.imag),
}
# As `tf.nest.map_structure`, but a Pair, also a reloaded one, is a single leaf.
_map_leaves = functools.partial(internals.map_until, is_named_pair)


def value_and_grad(
    fn: Callable[..., tf.Tensor], convention: str = "tensorflow"
) -> Callable[..., tuple[tf.Tensor, tuple[Any, ...]]]:
    """Turns a loss function into one that also returns its gradients.

    Only the positional arguments are differentiated. For variables that `fn` closes over, use a
    `tf.GradientTape`.

    Args:
        fn: A function that returns a real scalar tensor. Its arguments may be Pairs, tensors and
            nests of them.
        convention: What the gradient of a Pair is. `"tensorflow"` is dL/dre + i dL/dim, as a tape
            and PyTorch give it. `"wirtinger"` is dL/d conj(z), which is half of that. `"jax"` is
            the conjugate of the first, so conjugate it before a descent step.

    Returns:
        A function with the same parameters that returns `(loss, gradients)`, with one gradient for
        each positional argument. A Pair gets a Pair, a real tensor gets dL/dx and an integer gets
        None. What the loss does not use gets zeros.

    Example:
        >>> def energy(z):
        ...     return tf.reduce_sum(bc.abs2(z, tf.float32))
        >>> loss, (gradient,) = bc.value_and_grad(energy)(bc.as_pair([1 + 2j]))
        >>> float(loss), gradient
        (5.0, Pair([2.+4.j], shape=(1,)))
    """
    if convention not in CONVENTIONS:
        raise ValueError(f"convention must be one of {list(CONVENTIONS)}, not {convention!r}")

    def wrapped(*args: Any, **kwargs: Any) -> tuple[tf.Tensor, tuple[Any, ...]]:
        refuse_ambiguous_lists(args, "value_and_grad")
        inputs = _map_leaves(_copied, args)
        sources = _float_tensors(inputs)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            loss = _checked_loss(fn(*inputs, **kwargs))
        gradients = _with_float_tensors(inputs, _gradients(tape, [loss], sources, None))
        convert = CONVENTIONS[convention]
        return loss, _map_leaves(lambda g: convert(g) if isinstance(g, Pair) else g, gradients)

    internals.name_after(wrapped, fn)
    return wrapped


def jvp(fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Computes a function and its directional derivative (a Jacobian-vector product).

    It costs two backward passes: a gradient is linear in the incoming gradient, so differentiating
    it by that gives the tangent.

    Args:
        fn: A function of Pairs, real tensors and nests of them.
        primals: A list with one item for each argument of `fn`. Write `[z]` for one Pair.
        tangents: A list with the direction for each primal, in the same shape. A real primal needs
            a real tangent.

    Returns:
        `(fn(*primals), tangent)`, where the tangent is nested like the output.

    Example:
        >>> bc.jvp(lambda z: z * z, [bc.as_pair(1 + 2j)], [bc.as_pair(1j)])
        (Pair(-3.+4.j, shape=()), Pair(-4.+2.j, shape=()))
    """
    for name, values in {"primals": primals, "tangents": tangents}.items():
        if hasattr(values, "_fields") or not isinstance(values, list | tuple):
            raise TypeError(f"jvp: {name} must be a list or tuple with one item per argument")
    if len(primals) != len(tangents):
        raise ValueError(f"jvp got {len(primals)} primals but {len(tangents)} tangents")
    refuse_ambiguous_lists(tuple(primals), "jvp")
    inputs = _map_leaves(_copied, tuple(primals))
    sources = _float_tensors(inputs)
    directions = _float_tensors(_map_leaves(_tangent_like, inputs, tuple(tangents)))

    with tf.GradientTape(watch_accessed_variables=False) as transposing:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(sources)
            output = _map_leaves(_copied, fn(*inputs))
        results = _float_tensors(output)
        # Not zeros: the rules map a zero gradient to 0 even at a pole, which would hide the pole.
        cotangents = [tf.ones_like(result) for result in results]
        transposing.watch(cotangents)
        gradients = _gradients(tape, results, sources, cotangents)
    return output, _with_float_tensors(
        output, _gradients(transposing, gradients, cotangents, directions)
    )


def _copied(value: Any) -> Any:
    """A copy of each tensor, so that one that is passed twice gets two separate gradients."""
    if isinstance(value, float | complex | np.ndarray | np.inexact):
        if np.iscomplexobj(value):
            return _as_pair_unless_double(value)
        return tf.constant(value)
    if is_named_pair(value):
        return Pair(*map(tf.identity, checked_pair(value)))
    if not is_tensor(value):
        return value
    tensor = tf.convert_to_tensor(value)
    if tensor.dtype.is_complex:
        operand_planes(tensor, "A differentiated value")  # refuses it
    return tf.identity(tensor)


def _as_pair_unless_double(value: Any) -> Pair:
    if getattr(value, "dtype", None) == "complex128":
        raise TypeError(
            "A complex128 value would lose all but 8 bits in a Pair. Round it with bc.as_pair "
            "if that is enough, or else differentiate it with a tf.GradientTape"
        )
    return as_pair(value)


def _tangent_like(primal: Any, tangent: Any) -> Any:
    if isinstance(primal, Pair):
        tangent = _as_pair_unless_double(tangent)
    elif _float_tensors(primal):
        if is_named_pair(tangent) or len(operand_planes(tangent, "jvp: a tangent")) == 2:
            raise TypeError("jvp: a real primal needs a real tangent, but it is complex")
        tangent = tf.convert_to_tensor(tangent, dtype_hint=primal.dtype)
        is_bf16 = primal.dtype == tf.bfloat16
        tangent = round_once(tangent) if is_bf16 else tf.cast(tangent, primal.dtype)
    else:
        return None
    if not tangent.shape.is_compatible_with(primal.shape):
        raise ValueError(f"jvp: a tangent has shape {tangent.shape}, but its primal {primal.shape}")
    return tangent


def _is_float_tensor(leaf: Any) -> bool:
    return tf.is_tensor(leaf) and leaf.dtype.is_floating


def _float_tensors(structure: Any) -> list[tf.Tensor]:
    return list(filter(_is_float_tensor, tf.nest.flatten(structure)))


def _with_float_tensors(structure: Any, tensors: list[tf.Tensor]) -> Any:
    """`structure` with these in place of its float tensors, and None for its other leaves."""
    remaining = iter(tensors)
    leaves = [next(remaining) if _is_float_tensor(x) else None for x in tf.nest.flatten(structure)]
    return tf.nest.pack_sequence_as(structure, leaves)


def _gradients(
    tape: tf.GradientTape,
    targets: list[tf.Tensor],
    sources: list[tf.Tensor],
    incoming: list[tf.Tensor] | None,
) -> list[tf.Tensor]:
    gradients = tape.gradient(targets, sources, incoming, tf.UnconnectedGradients.ZERO)
    return [tf.convert_to_tensor(gradient) for gradient in gradients]  # makes IndexedSlices dense


def _checked_loss(loss: Any) -> tf.Tensor:
    remedy = "reduce it to one real number first, as in tf.reduce_sum(bc.abs2(z, tf.float32))"
    if is_pair(loss) or (is_tensor(loss) and tf.as_dtype(loss.dtype).is_complex):
        raise TypeError(f"The loss is complex: {remedy}")
    if not _is_float_tensor(loss):
        raise TypeError(f"The loss is not a real tensor but {type(loss).__name__}: {remedy}")
    if not loss.shape.is_compatible_with([]):
        raise ValueError(f"The loss has shape {loss.shape} and is not a scalar: {remedy}")
    return tf.reshape(loss, [])  # not tf.ensure_shape, which ForwardAccumulator cannot trace
