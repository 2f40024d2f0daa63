"""The CPU's walk through a forest, equal to `members.forest_votes`."""

from typing import Any

import numpy as np

from fls_gpu.kernels.jit import compiled


@compiled
def walk(
    rows: Any, roots: Any, depths: Any, children: Any, feature: Any, threshold: Any, votes: Any
) -> Any:
    """The trees' mean vote, [row, class].

    Rows go down a tree level by level: there is no branch to mispredict, and their loads overlap.
    """
    count, classes = rows.shape[1], votes.shape[1]
    total = np.zeros((count, classes), np.float32)
    at = np.empty(count, np.uint32)
    for tree in range(len(roots)):
        at[:] = roots[tree]
        for _ in range(depths[tree]):
            for row in range(count):
                node = at[row]
                at[row] = children[node, np.uint32(rows[feature[node], row] > threshold[node])]
        for row in range(count):
            node = at[row]
            for label in range(classes):
                total[row, label] += votes[node, label]
    return total / np.float32(len(roots))
