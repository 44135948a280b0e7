"""How a trainer favours the types that a training is for."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask

_SHARE_OF_WORK = 0.8  # where each type has weights of its own
_SHARE_OF_DRAWS = 0.5  # where the other types shape the weights that the target's share
_MOST_REPEATS = 16  # a small target would be learned by heart before the rest had been seen


def focused_shares(shares: Floats, targeted: Mask) -> Floats:
    """Shares of the work, of which the targeted get most."""
    own = shares[targeted].sum()
    if not 0 < own < _SHARE_OF_WORK:
        return shares
    return shares * np.where(targeted, _SHARE_OF_WORK / own, (1 - _SHARE_OF_WORK) / (1 - own))


def focused_pass(targeted: Mask) -> Ints:
    """The examples of one pass: each once, and the targeted several times."""
    own = int(targeted.sum())
    repeats = (len(targeted) - own) / max(own, 1) * _SHARE_OF_DRAWS / (1 - _SHARE_OF_DRAWS)
    return np.repeat(np.arange(len(targeted)), np.where(targeted, np.clip(round(repeats), 1, _MOST_REPEATS), 1))
