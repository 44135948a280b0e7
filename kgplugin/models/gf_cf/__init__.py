"""Item-to-item recommendation by a low-rank graph filter."""

from kgplugin.models.gf_cf.model import GfCf

__all__ = ["GfCf"]
