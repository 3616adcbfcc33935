"""A ported Keras layer is a layer, and a ported model is a model."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import keras
import tensorflow as tf

from ...pair import Pair, is_named_pair
from ..tracing.keras_state import mapped, pairs_restored
from .function import Options, ported_function
from .views import View, view_class, view_of

FORMAT = 1  # of a ported layer's config in a .keras file

_NODES = ("_inbound_nodes", "_outbound_nodes")  # where a layer stands in Functional models
_STEP_FUNCTIONS = ("train_function", "test_function", "predict_function")

_registered = keras.saving.register_keras_serializable("bcomplex32", "Ported")


@_registered
class PortedLayer(View):
    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not any(map(keras.backend.is_keras_tensor, tf.nest.flatten((args, kwargs)))):
            return self.call(*args, **kwargs)
        args, kwargs = pairs_restored((args, kwargs))
        return keras.Operation.symbolic_call(self, *args, **kwargs)

    def compute_output_spec(self, *args: Any, **kwargs: Any) -> Any:
        """By tracing, since a layer's `compute_output_shape` does not say what is complex."""
        return keras.Operation.compute_output_spec(self, *args, **kwargs)

    def __reduce__(self) -> Any:
        """Keras pickles a .keras file, and names a method of the class, which has no module."""
        reduced: Any = super().__reduce__()
        return getattr(keras.Layer, reduced[0].__name__), reduced[1]

    def get_config(self) -> dict[str, Any]:
        original, options = (
            keras.saving.serialize_keras_object(self.porting.original),
            self.porting.options,
        )
        original.pop("compile_config", None)  # Keras stores the port's own beside this
        settings = {"keep": sorted(options.keep), "recompute": options.recompute}
        return {
            "format": FORMAT,
            "name": self.porting.original.name,
            "original": original,
            **settings,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        if config["format"] != FORMAT:
            raise ValueError(f"The ported layer has format {config['format']}: upgrade bcomplex32")
        original = keras.saving.deserialize_keras_object(config["original"], custom_objects)
        options = Options(frozenset(config["keep"]), config["recompute"])
        return ported_layer(original, options)


class PortedModel(PortedLayer):
    """Its losses and metrics are `complex64` code too, and so is a step that its class defines."""

    __slots__ = ()

    def compute_loss(self, *args: Any, **kwargs: Any) -> Any:
        return self._ported("compute_loss")(*args, **kwargs)

    def compute_metrics(self, *args: Any, **kwargs: Any) -> Any:
        return self._ported("compute_metrics")(*args, **kwargs)

    def train_step(self, data: Any) -> Any:
        return self._step("train_step")(data)

    def test_step(self, data: Any) -> Any:
        return self._step("test_step")(data)

    def predict_step(self, data: Any) -> Any:
        return self._step("predict_step")(data)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        return _on_host(super().predict(*args, **kwargs))  # type: ignore[misc]

    def predict_on_batch(self, x: Any) -> Any:
        return _on_host(super().predict_on_batch(x))  # type: ignore[misc]

    def _step(self, name: str) -> Callable[..., Any]:
        """An optimizer cannot join replicas from inside a trace, so there only calls are ported."""
        is_own = getattr(type(self.porting.original), name) is not getattr(keras.Model, name)
        is_alone = tf.distribute.get_strategy().num_replicas_in_sync == 1
        return self._ported(name) if is_own and is_alone else getattr(super(), name)

    def _ported(self, name: str) -> Callable[..., Any]:
        method = ported_function(getattr(super(), name), Options(self.porting.options.keep))
        return lambda *args, **kwargs: method(*_uncast(args), **_uncast(kwargs))


def ported_layer(layer: Any, options: Options) -> Any:
    """A model starts with the original's optimizer and loss, until either is compiled again."""
    options = replace(options, is_whole=isinstance(layer, keras.Model))
    view = view_of(layer, options, _class_for(layer.__class__))
    state = {name: x for name, x in vars(layer).items() if name in type(view).__slots__}
    state |= {name: None for name in _STEP_FUNCTIONS if name in state}
    state |= {name: [] for name in _NODES}
    for name, value in state.items():
        object.__setattr__(view, name, value)
    return view


@functools.cache
def _class_for(kind: Any) -> type:
    own = [*_NODES]
    if is_model := issubclass(kind, keras.Model):
        of_training = vars(keras.Model(name="model")).keys() - vars(keras.Layer(name="layer"))
        own += sorted({*of_training, "optimizer", "_compile_config"})
    ported: Any = view_class(PortedModel if is_model else PortedLayer, kind, tuple(own))

    def call(self: View, *args: Any, **kwargs: Any) -> Any:
        return self.porting.function(*_uncast(args), **_uncast(kwargs))

    vars(call)["__signature__"] = inspect.signature(kind.call)
    ported.call = call
    return _registered(ported)


def _uncast(nest: Any) -> Any:
    """Keras casts a Pair's planes to float32 in `fit`, and on their way into an outer layer."""
    return mapped(
        lambda z: is_named_pair(z) and z.real.dtype == z.imag.dtype == "float32",
        lambda z: Pair(*(tf.cast(plane, tf.bfloat16) for plane in z)),
        nest,
    )


def _on_host(nest: Any) -> Any:
    return mapped(is_named_pair, lambda z: Pair(*map(tf.constant, z)).numpy(), nest)
