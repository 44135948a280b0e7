"""Makes near numbers and years learn together: 2001 shares most of what 2002 learns, and little of what 1950 does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.literals import ordered_literals

_FEWEST_VALUES = 6  # fewer are as well learned apart
_OWN_SHARE = 0.5  # of a value's step, that its nearest neighbours do not take too


class Ordering:
    """It is as if each vector were a sum of its own part and of parts that it shares with its neighbours."""

    def __init__(self, literals: Sequence[str], first_row: int, device: torch.device) -> None:
        self._scales = []
        for values in ordered_literals(literals).values():
            if len(values) >= _FEWEST_VALUES:
                ranks = np.arange(len(values))
                shared = np.exp(-np.square(ranks - ranks[:, None]) / (len(values) / 2))
                kernel = _OWN_SHARE * np.eye(len(values)) + (1 - _OWN_SHARE) * shared
                rows = torch.tensor([first_row + place for _, place in values], device=device)
                self._scales.append((rows, torch.tensor(kernel, dtype=torch.float32, device=device)))

    def pooled(self, counts: Ints) -> Floats:
        """For each row, how many statements it learns from."""
        pooled = counts.astype(float)
        for rows, kernel in self._scales:
            pooled[rows.tolist()] = kernel.cpu().numpy() @ counts[rows.tolist()]
        return pooled

    def smooth(self, table: Tensor) -> None:
        """Make the table's random rows like their neighbours, at the same length."""
        for rows, kernel in self._scales:
            table[rows] = kernel / kernel.norm(dim=1, keepdim=True) @ table[rows]

    @contextmanager
    def shared(self, table: Tensor) -> Iterator[None]:
        """Spread the enclosed change to the table's rows over their neighbours."""
        before = [table[rows] for rows, _ in self._scales]
        yield
        for (rows, kernel), old in zip(self._scales, before, strict=True):
            table[rows] = old + kernel @ (table[rows] - old)
