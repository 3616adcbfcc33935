"""Everything that a Pair refuses, with the reason and what to use instead."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn


class Refusal(NamedTuple):
    what: str
    reason: str
    instead: str
    operators: tuple[str, ...] = ()  # Python's method names, without their underscores
    functions: tuple[str, ...] = ()  # names that `bcomplex32.NAME` answers with this refusal

    def error(self) -> TypeError:
        return TypeError(f"A Pair refuses {self.what}: {self.reason}. Instead, {self.instead}.")

    def function(self) -> Callable[..., NoReturn]:
        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise self.error()

        return refuse


def _both_sides(*names: str) -> tuple[str, ...]:
    return (*names, *(f"r{name}" for name in names))


AS_TRUTH = Refusal(
    "bool(z)",
    "it is a tuple, so it would be true whatever its values",
    "use tf.reduce_any(z != 0), or `z is not None`",
)
AS_ONE_TENSOR = Refusal(
    "to be converted to one tensor",
    "TensorFlow would stack its two planes as real numbers, or lose their gradient",
    "port the TensorFlow function, as in bc.port(tf.pad)(z, paddings), or apply it to z.real and "
    "z.imag. To compare, write z == tensor with the Pair first. To combine a Pair with a "
    "complex64 tensor, convert one of them with bc.as_pair or bc.to_complex64",
)
AS_SEQUENCE = Refusal(
    "reversed(z), z.count and z.index",
    "they would act on the tuple (z.real, z.imag), and not on the elements",
    "use z[::-1], or tf.where(z == value)",
)
IN_STOCK_LAYER = Refusal(
    "Keras's own layers, and models with one input",
    "they would read its two planes as real inputs",
    "write the model in complex64, and port the whole model: bc.port(model)",
)
IN_KERAS_LOSS = Refusal(
    "Keras's losses",
    "they would read it as two outputs",
    "have the model return a real tensor, or give it a compute_loss method of its own",
)
AS_ONE_SHAPE = Refusal(
    "shape[-1] in a layer's build",
    "Keras passes one shape for each plane",
    "use shape.real[-1], or port the whole model: bc.port(model)",
)
AS_GATHERED = Refusal(
    "strategy.gather",
    "it would return the first replica's part alone",
    "use bc.concat(strategy.experimental_local_results(z))",
)
IN_UFUNC = Refusal(
    "NumPy's ufuncs, other than arithmetic and ==",
    "they would silently return a complex64 array, with no gradient",
    "give NumPy z.numpy(), or use a function of bc such as bc.abs or bc.sum",
)
REFUSALS = (
    Refusal(
        "<, <=, > and >=",
        "complex numbers have no order",
        "compare bc.abs(z) or bc.real(z)",
        operators=("lt", "le", "gt", "ge"),
        functions=("less", "less_equal", "greater", "greater_equal"),
    ),
    Refusal(
        "minimum and maximum",
        "complex numbers have no order",
        "choose with bc.where(bc.abs(a) < bc.abs(b), a, b)",
        functions=("minimum", "maximum"),
    ),
    Refusal(
        "bitwise and shift operators",
        "they are defined on integers",
        "use tf.bitcast(z.real, tf.uint16) for the bits, or multiply by a power of two",
        operators=(*_both_sides("and", "or", "xor", "lshift", "rshift"), "invert"),
        functions=("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
    ),
    Refusal(
        "// and %",
        "they round down, and complex numbers have no order",
        "use / and round z.real and z.imag yourself",
        operators=_both_sides("floordiv", "mod", "divmod"),
        functions=("floor_divide", "mod", "remainder"),
    ),
    Refusal(
        "saturating and high-word arithmetic",
        "it is defined on integers",
        "use bc.add, bc.subtract or bc.multiply, which overflow to infinity",
        functions=("add_sat", "sub_sat", "mad_sat", "mul_hi", "mad_hi"),
    ),
    Refusal(
        "float(z) and int(z)",
        "they would drop the imaginary part",
        "use complex(z), bc.real(z) or bc.abs(z)",
        operators=("float", "int"),
    ),
    AS_TRUTH,
    AS_ONE_TENSOR,
    AS_SEQUENCE,
    IN_STOCK_LAYER,
    IN_KERAS_LOSS,
    AS_ONE_SHAPE,
    AS_GATHERED,
    IN_UFUNC,
)
