"""QIRL (Chen, Zhang, Sun and Lu, 2025): chain rules, found by an agent whose policy is a simulated quantum circuit."""

from kgplugin.models.qirl.model import Qirl

__all__ = ["Qirl"]
