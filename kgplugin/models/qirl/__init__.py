"""QIRL (Chen, Zhang, Sun and Lu, 2025): chain rules, found by an agent whose policy is a simulated quantum circuit."""

from kgplugin.models.qirl.model import Qirl, Rules

RULE_METHODS = Rules.method, Qirl.method

__all__ = ["RULE_METHODS", "Qirl", "Rules"]
