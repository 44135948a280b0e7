"""The settings of `rules` and of `qirl`."""

from typing import Annotated, Literal

from msgspec import Meta

from kgplugin.options import Options

MOST_READ_QUBITS = 16


class RuleSettings(Options):
    relations: int
    max_length: Annotated[int, Meta(ge=1, le=6)]  # of a rule's body
    rules_per_relation: Annotated[int, Meta(ge=1, le=10_000)]  # in each direction


class QirlSettings(RuleSettings):
    search: bool = True  # add the rules of the two-sided search to the agent's
    policy: Literal["circuit", "mlp", "uniform"] = "circuit"
    readout: Literal["overlap", "basis", "qubits"] = "overlap"
    layers: Annotated[int, Meta(ge=1, le=32)] = 8
