"""The five parameters of a run, read alike from papermill and from the command line."""

import difflib
import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..evidence.records import RequestError
from ..evidence.setup.arrays import read_signal_and_filter, require_usable_shape
from ..evidence.setup.devices import select_device
from ..evidence.setup.environment import require_tensorflow
from ..evidence.setup.workload import Workload, seeded_spectra

DEVICES = ("auto", "cpu", "gpu")


@dataclass(frozen=True)
class Parameters:
    """Checked parameters. Build them with `parse`."""

    device: str
    tf_version: str | None
    shape: tuple[int, ...]
    seed: int
    data: Path | None

    @classmethod
    def parse(
        cls,
        device: Any = "auto",
        tf_version: Any = None,
        shape: Any = "2,3,16",
        seed: Any = 0,
        data: Any = None,
    ) -> "Parameters":
        """Takes each value as text, or as whatever type papermill made of the text."""
        path = None if data in (None, "") else Path(str(data)).expanduser()
        return cls(_device(device), _tf_version(tf_version), _shape(shape), _seed(seed), path)

    def as_json(self) -> dict[str, Any]:
        """The parameters as papermill passes them and the record keeps them."""
        texts = {"shape": ",".join(map(str, self.shape)), "data": self.data and str(self.data)}
        return asdict(self) | texts

    def workload(self) -> Workload:
        """Reads the data, asserts the version and takes the device, or refuses."""
        spectra = self.data and read_signal_and_filter(self.data)
        require_tensorflow(self.tf_version)
        device = select_device(self.device)
        signal, filter_ = spectra or seeded_spectra(self.shape, self.seed)
        if filter_ is None:
            filter_ = seeded_spectra(signal.shape, self.seed)[1]
            return Workload(signal, filter_, device, f"the filter from seed {self.seed}")
        return Workload(signal, filter_, device)


def refuse_unknown(given: Iterable[str], known: Collection[str], kind: str = "parameter") -> None:
    """Refuses a misspelt name, where papermill would only warn and run with the default."""
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
            raise RequestError(f"unknown {kind} {name!r}: {hint}")


def _device(value: Any) -> str:
    device = str(value).strip().lower()
    refuse_unknown([device], DEVICES, "device")
    return device


def _tf_version(value: Any) -> str | None:
    if value in (None, ""):
        return None
    found = re.fullmatch(r"([0-9]+)\.([0-9]+)(\.\*)?", str(value).strip())
    if not found:
        raise RequestError(f"tf_version {value!r} is not a major and minor version, such as 2.21")
    # papermill reads `-p tf_version 2.20` as the float 2.2.
    return f"{found[1]}.{found[2].ljust(2, '0')}"


def _shape(value: Any) -> tuple[int, ...]:
    lengths = str(value).strip("()[] ").removesuffix(",").split(",")
    try:
        shape = tuple(map(int, lengths))
    except ValueError:
        raise RequestError(f"shape {value!r} is not a list of lengths, such as 2,3,16") from None
    require_usable_shape(shape, "shape")
    return shape


def _seed(value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,39}", str(value).strip()):
        raise RequestError(f"seed {value!r} is not a whole number from 0 up, of at most 39 digits")
    return int(value)
