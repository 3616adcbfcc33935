"""A ported module, layer or model is a second object on the original's own attributes.

Its class derives from the original's and has its name, and the two share one `__dict__`. So both
have the same weights, even those built later, and checkpoints and weight files fit either.
"""

import functools
from typing import Any

from .function import Options, Porting, ported_function


class View:
    __slots__ = ()
    porting: Porting
    takes_pairs = True

    def __getattr__(self, name: str) -> Any:
        # Not a property: Keras would find the original there, and save the weights under it.
        if name == "original":
            return self.porting.original
        return getattr(super(), "__getattr__", self.__getattribute__)(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.porting.function(*args, **kwargs)


def ported_module(module: Any, options: Options) -> Any:
    return view_of(module, options, view_class(View, module.__class__))


@functools.cache
def view_class(mixin: type, kind: type, own: tuple[str, ...] = ()) -> type:
    """`own` names the attributes that a view does not share."""
    members = {"__slots__": ("porting", *own), "__module__": "bcomplex32"}
    return type(kind)(kind.__name__, (mixin, kind), members)


def view_of(original: Any, options: Options, kind: type) -> Any:
    view: Any = object.__new__(kind)
    object.__setattr__(view, "__dict__", vars(original))
    object.__setattr__(view, "porting", vars(ported_function(original, options))["porting"])
    return view
