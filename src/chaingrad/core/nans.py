"""`detect_nan`: which step, forward or backward, first made a NaN."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from chaingrad.core.arrays import Settings, Tensor, has_nan
from chaingrad.core.backward import Gradients, Pull, Steps
from chaingrad.core.expansion import unwrapped
from chaingrad.core.indexing import Patch
from chaingrad.core.modes import MODE, switched, watching
from chaingrad.core.node import Flows, Node, Wanted
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record
from chaingrad.core.sites import SiteWatcher, sites_of


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first operation, forward or backward, that makes a NaN.

    Examples:
        >>> with cg.detect_nan():  # doctest: +ELLIPSIS
        ...     np.log(cg.Value(-1.0))
        Traceback (most recent call last):
        FloatingPointError: log made a NaN at ...
    """
    with np.errstate(invalid="ignore"), watching(_NanWatcher()):
        yield


class _NanWatcher(SiteWatcher):
    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        super().stepped(op, inputs, settings, result)
        if isinstance(result, Node) and has_nan(out := data_of(result)):
            holes = [np.isnan(np.asarray(data_of(x), float)) for x in inputs]
            if op.kind is Kind.ELEMENTWISE:
                holes = [np.broadcast_to(sum(holes) != 0, out.shape)[np.isnan(out)].all()]
            if not any(hole.any() for hole in holes):
                raise FloatingPointError(f"{op.name} made a NaN{_at(result)}.")
        return result


@contextmanager
def undetected() -> Iterator[bool]:
    """For rules, whose NaNs the guard may yet remove. Yields whether `detect_nan` is on outside."""
    watchers = MODE.get().watchers
    others = tuple([watcher for watcher in watchers if type(watcher) is not _NanWatcher])
    with switched(watchers=others):
        yield others != watchers


def judged(run: Callable[[Pull | None], Gradients], pull: Pull | None, steps: Steps) -> Gradients:
    """Run a backward pass. Under `detect_nan`, a NaN in its outcome is traced to its rule."""

    def checked(node: Node, g: Tensor, wanted: Wanted) -> Flows:
        flows = node.flows(g, wanted) if pull is None else pull(node, g, wanted)
        for _, flow in flows:
            if has_nan(data_of(unwrapped(flow.values if type(flow) is Patch else flow))):
                name = node.op and node.op.name
                raise FloatingPointError(
                    f"The derivative of {name} made a NaN in the backward pass{_at(node)}."
                )
        return flows

    with undetected() as detecting:
        found = run(pull)
        if detecting and any(has_nan(data_of(found.get(source))) for source in steps.sources):
            run(checked)
            raise FloatingPointError("Gradients of inf and -inf added up to NaN.")
    return found


def _at(node: Node) -> str:
    return "".join(f" at {site}" for site in sites_of(node)[:1])
