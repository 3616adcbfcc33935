"""Models that the notebooks, the tests and the benchmark share."""

import random

import keras

from .base import Model
from .mri import Reconstruction
from .operators import Operator1D, Operator2D, Operator3D
from .radio import ConvolutionalNet, DenseNet, Equaliser
from .sequences import SpeechMask, StateSpace, Vocoder

EVERYDAY: dict[str, type[Model]] = {
    "speech_mask": SpeechMask,
    "vocoder": Vocoder,
    "operator_1d": Operator1D,
    "operator_2d": Operator2D,
    "operator_3d": Operator3D,
    "state_space": StateSpace,
    "reconstruction": Reconstruction,
}
MODELS = EVERYDAY | {"equaliser": Equaliser, "dense_net": DenseNet, "conv_net": ConvolutionalNet}
# For checks that must be quick. Between them, these have real and complex FFTs, and a solve.
SAMPLE = ("operator_1d", "reconstruction", "equaliser")


def build(name: str, tiny: bool = False, policy: str = "float32") -> Model:
    """The model, built and compiled. It has the same weights every time."""
    kind, usual, state = MODELS[name], keras.config.dtype_policy(), random.getstate()
    keras.config.set_dtype_policy(policy)
    random.seed(0)  # Keras's initializers take their seeds from here
    try:
        model = kind(kind.sizes[0 if tiny else 1])
        x, _ = model.examples(1)
        model(keras.KerasTensor(x.shape, x.dtype.name))
    finally:
        keras.config.set_dtype_policy(usual)
        random.setstate(state)
    model.compile("adam", model.error)
    return model
