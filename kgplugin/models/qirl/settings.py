"""QIRL's settings."""

from typing import Annotated, Literal

from msgspec import Meta

from kgplugin.options import Options

MOST_READ_QUBITS = 16


class QirlSettings(Options):
    relations: int
    max_length: Annotated[int, Meta(ge=1, le=6)]  # of a rule's body
    rules_per_relation: Annotated[int, Meta(ge=1, le=10_000)]  # in each direction
    search: bool = True  # add the rules of the two-sided search to the agent's
    policy: Literal["circuit", "mlp", "uniform"] = "circuit"
    readout: Literal["basis", "qubits"] = "basis"
    layers: Annotated[int, Meta(ge=1, le=32)] = 8
