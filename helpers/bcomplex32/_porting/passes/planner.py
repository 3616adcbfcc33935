"""Chooses where to cut a sequence of ops into segments that the backward pass computes again.

While a segment is differentiated, memory holds what the segments before it stored, and the
segment's own values. The cuts make the largest such sum as small as it can be. Chen et al.
(arXiv 1604.06174) cut at equal distances. Here later segments are shorter, since more is stored by
then, and a cut falls where little crosses it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Cost(NamedTuple):
    """What one op of the sequence takes, in bytes."""

    held: float  # for its gradient, while its segment is differentiated
    stored: Sequence[tuple[float, int]] = ()  # each result, if cut off from its last use


class Cuts(NamedTuple):
    segments: list[range]
    peak: float


def best_cuts(costs: Sequence[Cost]) -> Cuts:
    """The best cuts, by dynamic programming from the end."""
    count = len(costs)
    held = np.cumsum([0.0, *(cost.held for cost in costs)])
    peaks = np.zeros(count + 1)  # of the ops from each place on, if a segment starts there
    ends = [count] * (count + 1)  # of that segment
    stored = np.zeros(count + 1)  # by a segment from `start` to each end
    for start in reversed(range(count)):
        for size, last_use in costs[start].stored:
            stored[start + 1 : last_use + 1] += size
        later = slice(start + 1, None)
        options = stored[later] + np.maximum(held[later] - held[start], peaks[later])
        ends[start] = count - int(np.argmin(options[::-1]))  # of equals, the longest
        peaks[start] = options.min()
    segments, start = [], 0
    while start < count:
        segments.append(range(start, ends[start]))
        start = ends[start]
    return Cuts(segments, float(peaks[0]))
