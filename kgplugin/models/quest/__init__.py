"""QUEST: link prediction and confidence estimates for graphs whose edges carry a confidence."""

from kgplugin.models.quest.model import Quest

__all__ = ["Quest"]
