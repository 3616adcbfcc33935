"""The checks that `bcomplex32 evidence` runs, in the order of the notebooks."""

from collections.abc import Callable, Iterator

from ..exhaustion import stop_if_exhausted
from ..records import Check
from ..setup.workload import Workload
from .agreement import check_gradients, check_values
from .graphs import check_graphdef, check_saved_model, check_xla
from .placement import check_fused_rounding, check_gpu, check_placement
from .storage import check_storage

# `check_x` returns the record named `x`.
CHECKS: tuple[Callable[[Workload], Check], ...] = (
    check_storage,
    check_values,
    check_gradients,
    check_graphdef,
    check_xla,
    check_saved_model,
    check_placement,
    check_fused_rounding,
    check_gpu,
)


def run_checks(workload: Workload) -> Iterator[Check]:
    """Runs each check in turn. One that raises has failed, and does not stop the rest."""
    for check in CHECKS:
        try:
            yield check(workload)
        except Exception as error:
            stop_if_exhausted(error)
            name = check.__name__.removeprefix("check_")
            cause = " ".join(str(error).split())
            yield Check(name, name, "failed", f"It raised {type(error).__name__}: {cause}")
