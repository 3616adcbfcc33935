"""`bcomplex32 export`: writes the user's function as an ONNX or LiteRT file."""

import argparse
import contextlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import keras

import bcomplex32 as bc

from ..._exporting import ExportError
from ..._exporting.export import target_of
from ..._porting.port import original_of
from ..._porting.rules.node import PortError
from ...evidence.audit.inputs import Call, inputs_for
from ...evidence.audit.user_code import blamed_on, load_function
from ...evidence.records import RequestError, stamped


def run(options: argparse.Namespace) -> dict[str, Any]:
    if not options.data:
        raise RequestError("--data is empty: name a file with an array for each parameter")
    try:
        axes = [int(axis) for axis in options.dynamic_axes.split(",") if axis]
    except ValueError:
        raise RequestError("--dynamic-axes takes whole numbers, such as 0 or 0,1") from None
    out = options.out.expanduser().absolute()
    try:
        target_of(out)
    except (ValueError, OSError, ImportError) as error:
        raise RequestError(str(error)) from None
    # The user's code must not print into the line of JSON, or leave us in another folder.
    with contextlib.redirect_stdout(sys.stderr), contextlib.chdir("."):
        function = original_of(load_function(options.function))
        arrays = inputs_for([function], options.data, (), 0)
        with blamed_on(f"exporting {options.function}"):
            try:
                model, example = _with_settings(function, arrays)
                written = bc.export(
                    model, out, example, dynamic_axes=axes, quantize=options.quantize
                )
            except (ExportError, PortError) as error:
                print(error, file=sys.stderr)
                return stamped("failed", error=str(error))
    print(written, file=sys.stderr)
    initial = {name: x.tolist() for name, x in written.initial_state.items()}
    plain = {"path": str(out), "snr_db": written.snr_db, "initial_state": initial}
    return stamped("passed", **asdict(written) | plain)


def _with_settings(function: Callable[..., Any], arrays: dict[str, Any]) -> tuple[Any, tuple]:
    """A function of the arrays alone. A scalar, such as a frame's length, is frozen in."""
    call = Call(function, arrays)
    names = call.tensors
    if isinstance(function, keras.Model) and len(call.takes) == len(names) == 1:
        return function, (arrays[names[0]],)  # so that the file gets the model's own names

    def model(*tensors: Any) -> Any:
        return call(dict(zip(names, tensors, strict=True)))

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    vars(model)["__signature__"] = inspect.Signature(parameters)
    return model, tuple(arrays[name] for name in names)
