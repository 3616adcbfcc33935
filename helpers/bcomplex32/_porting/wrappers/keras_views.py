"""A ported Keras layer is a layer, and a ported model is a model.

It uses private names of Keras and of TensorFlow's checkpoints.
"""

import contextvars
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.trackable.base import TrackableReference

from ..._core import internals
from ..._core.convert import to_complex64
from ..._core.target import holding
from ...pair import Pair, is_named_pair
from ..tracing.keras_state import mapped, mask_of, pairs_restored, set_mask
from .function import Options, is_inside_a_port, ported_function
from .views import View, view_class, view_of

# Of a ported layer's config in a .keras file. In format 1 every complex result is a Pair, and
# format 3 adds `precision`.
FORMAT = 3

_NODES = ("_inbound_nodes", "_outbound_nodes")  # where a layer stands in Functional models
_STEP_FUNCTIONS = ("train_function", "test_function", "predict_function")

_registered = keras.saving.register_keras_serializable("bcomplex32", "Ported")
# The model whose call is put off until its loss is known, so that both are planned together.
_waits_for_loss: contextvars.ContextVar[Any] = contextvars.ContextVar("waits", default=None)


@dataclass
class _Prediction:
    """Stands for a model's outputs within Keras's own steps, which only pass them on."""

    keywords: dict[str, Any]  # of the call, whose one other argument is `x`
    value: Any = None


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

    def stateless_call(self, *args: Any, **kwargs: Any) -> Any:
        original, options = self.porting.original, self.porting.options
        return ported_function(original.stateless_call, options)(*args, **kwargs)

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
        return {
            "format": 1 if options.results else FORMAT,
            "name": self.porting.original.name,
            "original": original,
            **options.public,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        if "original" not in config:  # `clone_model` takes this class for the original's
            return cls.__bases__[-1].from_config(config)  # type: ignore[attr-defined]
        if config["format"] > FORMAT:
            raise ValueError(f"The ported layer has format {config['format']}: upgrade bcomplex32")
        original = keras.saving.deserialize_keras_object(config["original"], custom_objects)
        results = "Pair" if config["format"] == 1 else None
        precision = config.get("precision", "float32")
        options = Options(
            frozenset(config["keep"]), config["recompute"], precision, results=results
        )
        return ported_layer(original, options)


class PortedModel(PortedLayer):
    """Its losses and metrics are `complex64` code too, and so is a step that its class defines."""

    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _waits_for_loss.get() is self and not is_inside_a_port():
            return _Prediction(kwargs)
        return super().__call__(*args, **kwargs)

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if not isinstance(y_pred, _Prediction):
            return self._ported("compute_loss")(x, y, y_pred, *args, **kwargs)
        loss_of = super().compute_loss  # type: ignore[misc]

        def both(x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
            x, y = mapped(tf.is_symbolic_tensor, _without_gradient, (x, y))
            outputs = self.porting.original(x, **y_pred.keywords)
            shown = mapped(tf.is_symbolic_tensor, _without_gradient, outputs)
            return loss_of(x, y, outputs, *args, **kwargs), shown

        # Nobody asked to round what only the metrics see, and a test step needs no checkpoints.
        options = replace(self.porting.options, results="planes")
        options = options if internals.is_recording() else replace(options, recompute=False)
        ported = ported_function(both, options, self.porting.notes)
        loss, y_pred.value = ported(*_uncast((x, y, *args)), **kwargs)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
        y_pred = y_pred.value if isinstance(y_pred, _Prediction) else y_pred
        return self._ported("compute_metrics")(x, y, y_pred, *args, **kwargs)

    def summary(
        self,
        line_length: Any = None,
        positions: Any = None,
        print_fn: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Also says what the port did in its latest trace."""
        super().summary(line_length, positions, print_fn, *args, **kwargs)  # type: ignore[misc]
        if not self.porting.notes.is_traced and getattr(self, "inputs", None):
            self.compute_output_spec(getattr(self, "_inputs_struct", self.inputs[0]))
        (print_fn or print)("\n".join(f" bc.port: {line}" for line in self.porting.notes.lines))

    def train_step(self, data: Any) -> Any:
        return self._step("train_step", data)

    def test_step(self, data: Any) -> Any:
        return self._step("test_step", data)

    def predict_step(self, data: Any) -> Any:
        """Returns `complex64`, which Keras can hand over as one array."""
        return mapped(is_named_pair, to_complex64, self._ported("predict_step")(data))

    def _step(self, name: str, data: Any) -> Any:
        """An optimizer cannot join replicas from inside a trace, so there only calls are ported."""
        step = getattr(super(), name)
        if getattr(type(self.porting.original), name) is getattr(keras.Model, name):
            with holding(_waits_for_loss, None if self.porting.options.results else self):
                return step(data)
        is_alone = tf.distribute.get_strategy().num_replicas_in_sync == 1
        return (self._ported(name) if is_alone else step)(data)

    def _ported(self, name: str) -> Callable[..., Any]:
        own = self.porting.options
        options = Options(own.keep, results=own.results or "complex64")
        method = ported_function(getattr(super(), name), options)
        return lambda *args, **kwargs: method(*_uncast(args), **_uncast(kwargs))

    # A checkpoint finds an object's parts in lists that a port shares with its original. These
    # three keep the port's optimizer out of them.
    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        if name != "optimizer":
            return super()._track_trackable(trackable, name, overwrite)  # type: ignore[misc]
        self._handle_deferred_dependencies(name, trackable)
        return trackable

    @property
    def _checkpoint_dependencies(self) -> list[TrackableReference]:
        shared = self.porting.original._checkpoint_dependencies
        optimizer = getattr(self, "optimizer", None)
        own = [TrackableReference("optimizer", optimizer)] if optimizer else []
        return [reference for reference in shared if reference.name != "optimizer"] + own

    def _lookup_dependency(self, name: str, cached_dependencies: Any = None) -> Any:
        if cached_dependencies:
            return cached_dependencies.get(name)
        return dict(map(tuple, self._checkpoint_dependencies)).get(name)


def ported_layer(layer: Any, options: Options) -> Any:
    """A model starts with the original's optimizer and loss, until either is compiled again."""
    options = replace(options, extent="whole" if isinstance(layer, keras.Model) else "layer")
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


def _without_gradient(output: tf.Tensor) -> tf.Tensor:
    """For the data and for what the metrics get, so that the plan holds nothing for those."""
    stopped = tf.stop_gradient(output)
    set_mask(stopped, mask_of(output))
    return stopped


def _uncast(nest: Any) -> Any:
    """Keras casts a Pair's planes to float32 in `fit`, and on their way into an outer layer."""
    return mapped(
        lambda z: is_named_pair(z) and z.real.dtype == z.imag.dtype == "float32",
        lambda z: Pair(*(tf.cast(plane, tf.bfloat16) for plane in z)),
        nest,
    )
