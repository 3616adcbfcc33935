"""True second derivatives in `complex128`.

`SECOND[name](g, h, j, *operands)` is each operand's gradient of `Re(conj(h) * first[j])`, where
`first` holds the operands' gradients for the incoming gradient `g`.
"""

import numpy as np

from bcomplex32.evidence.numerics.reference import GRADIENTS, cross, power


def holomorphic(bends):
    return lambda g, h, j, *z: [g * np.conj(h * bend) for bend in bends(*z)[j]]


def of_one(bend):
    return holomorphic(lambda z: [[bend(z)]])


def linear(name):
    return lambda g, h, j, *z: [np.zeros_like(part) for part in GRADIENTS[name](g, *z)]


def pow_bends(z, w):
    mixed = power(z, w - 1) * (1 + w * np.log(z))
    return [[w * (w - 1) * power(z, w - 2), mixed], [mixed, power(z, w) * np.log(z) ** 2]]


def sign(g, h, j, z):
    along, across = (z.conj() * h).real / abs(z), cross(z, h) / abs(z)
    sin, cos = cross(z, g) / abs(z), (z.conj() * g).real / abs(z)
    # The Hessian of |g| cos(arg g - arg z) in polar coordinates.
    return [(-sin * across - 1j * (sin * along + cos * across)) * z / abs(z) ** 3]


def polar(g, h, j, r, t):
    turned = g * np.exp(-1j * t)
    return [h * bend for bend in [[0, turned.imag], [turned.imag, -r * turned.real]][j]]


LINEAR = ("add", "subtract", "negative", "conj", "real", "imag", "where")
SECOND = {name: linear(name) for name in LINEAR} | {
    "multiply": holomorphic(lambda a, b: [[0, 1], [1, 0]]),
    "divide": holomorphic(lambda a, b: [[0, -1 / b**2], [-1 / b**2, 2 * a / b**3]]),
    "pow": holomorphic(pow_bends),
    "reciprocal": of_one(lambda z: 2 / z**3),
    "sign": sign,
    "abs": lambda g, h, j, z: [1j * g * z * cross(z, h) / abs(z) ** 3],
    "abs2": lambda g, h, j, z: [2 * g * h],
    "angle": lambda g, h, j, z: [-1j * g * np.conj(h / z**2)],
    "exp": of_one(np.exp),
    "log": of_one(lambda z: -1 / z**2),
    "sin": of_one(lambda z: -np.sin(z)),
    "cos": of_one(lambda z: -np.cos(z)),
    "tanh": of_one(lambda z: -2 * np.tanh(z) / np.cosh(z) ** 2),
    "sqrt": of_one(lambda z: -0.25 / np.sqrt(z) ** 3),
    "rsqrt": of_one(lambda z: 0.75 / np.sqrt(z) ** 5),
    "polar": polar,
}
