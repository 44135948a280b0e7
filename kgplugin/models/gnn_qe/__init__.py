"""GNN-QE: a graph network that projects fuzzy sets."""

from kgplugin.models.gnn_qe.model import GnnQe

__all__ = ["GnnQe"]
