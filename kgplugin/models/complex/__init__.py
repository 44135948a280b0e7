"""ComplEx with N3 regularisation and relation prediction."""

from kgplugin.models.complex.model import ComplEx

__all__ = ["ComplEx"]
