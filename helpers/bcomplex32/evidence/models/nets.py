"""Deep models of five kinds, whose memory goes to the values that the backward pass needs."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from .layers import ConvolutionLayer, DenseLayer, SpectralLayer, Stack
from .model import Net
from .neural_operator import NeuralOperator
from .reconstruction import UnrolledNet


class Design(NamedTuple):
    build: Callable[[int], Net]  # from a depth
    batch: int  # at the benchmark's full size
    depth: int = 12


NETS = {
    "spectral_net": Design(functools.partial(Stack, SpectralLayer), 512),
    "dense_net": Design(functools.partial(Stack, DenseLayer), 2048),
    "convolutional_net": Design(functools.partial(Stack, ConvolutionLayer), 32),
    "operator_net": Design(NeuralOperator, 128),
    "mri_net": Design(UnrolledNet, 8),
}
