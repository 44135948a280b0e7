"""QUEST's settings. Each part of the method has a switch."""

from typing import Annotated, Literal

from msgspec import Meta

from kgplugin.models.complex.settings import ComplExSettings


class QuestSettings(ComplExSettings):
    regularization: Annotated[float, Meta(ge=0, le=10)] = 0.01
    ranking: Literal["soft", "hinge", "off"] = "soft"  # the form of the margin loss
    margin: Annotated[float, Meta(ge=0, le=20)] = 1.0
    hidden: Annotated[int, Meta(ge=1, le=2048)] = 128  # the width of the confidence head
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.5  # of the entity vectors that the confidence head reads
    sigma: Annotated[float, Meta(ge=0.001, le=1)] = 0.02  # of the Gaussian targets
    distribution: bool = True  # without it the confidence head learns from the squared error alone
    evidence: bool = True
    task_weights: bool = True
    pseudo_labels: bool = True
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.03  # that a pseudo label's likeliest bin must pass
    spectral: bool = True
    smoothness: Annotated[float, Meta(ge=0, le=100)] = 0.01
    smoothness_until: Annotated[float, Meta(ge=0, le=1)] = 0.1  # a share of the budget: when pseudo labels start
