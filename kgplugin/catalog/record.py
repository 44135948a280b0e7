"""What is asked of a training, and what is known of a trained model apart from its tensors."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from kgplugin.inference.calibration.reliability import Reliability, TypeCompleteness
from kgplugin.models.registry import AUTO
from kgplugin.options import Options

Minutes = Annotated[float, Meta(gt=0, le=1e6)]
Completeness = Annotated[float, Meta(gt=0, lt=1)]


class Recipe(Options):
    method: str = AUTO
    minutes: Minutes = 5.0
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    device: str = "auto"
    settings: dict[str, Any] = {}  # the method's own; for `auto`, a map of them by method
    members: list[str] | None = None  # the methods that `auto` may use
    features: list[str] | bool = True  # the nodes' properties to learn from, and ":labels"; all, or none
    encoder: str | None = None  # a sentence encoder on Hugging Face, which also reads their text
    target: list[str] | None = None  # the types to spend the time and the held-out edges on
    completeness: Completeness | dict[str, Completeness] | None = None  # the share of true facts held, or that by type
    steps: Annotated[int, Meta(ge=1, le=10**9)] | None = None  # of each member, in place of a limit on the time
    final_pass: bool | None = None  # end by learning the held-out statements too; by default, unless they were supplied


class Member(msgspec.Struct, rename="camel"):
    """One method's part in a training."""

    method: str
    settings: dict[str, Any]
    seconds: float
    steps: int
    elapsed: float  # how far its schedule has run
    converged: bool
    validation: dict[str, Any]
    used: bool = True


class Phase(msgspec.Struct):
    """An unbroken stretch of one member's training."""

    schedule: list[tuple[int, int]]  # runs of (position in the learning-rate schedule, steps taken there)
    kept: int  # the step whose weights the member held afterwards
    seed: int | None = None  # of a new trainer, if the phase began by resuming


class Selection(msgspec.Struct):
    """Which members `auto` uses, and for what."""

    ranking: list[str]  # those that are blended, or one that ranks alone
    blended: bool
    backward: list[str] | None  # fewer, for scoring from a link's tail
    fallback: str | None
    kept: list[str]
    later: list[str] | None = None  # blended in place of the fallback


class Trace(msgspec.Struct):
    """All that the clock decided in a training, so that it can be repeated."""

    phases: dict[str, list[Phase]]  # by method
    selection: Selection | None
    log: dict[str, list[int]]  # the budget's: sizes of samples, folds, and the final pass
    earlier: dict[str, TypeCompleteness] = {}  # the completeness that it began from


class Record(msgspec.Struct, rename="camel", kw_only=True):
    recipe: Recipe
    members: list[Member]
    trained_at: str
    seconds: float
    nodes: int
    statements_by_type: dict[str, int]
    qualifiers: list[str]
    validation: dict[str, Any]
    notes: list[str]
    features: list[str] = []  # the nodes' properties that it reads
    fallback: str | None = None  # the member that scores new nodes
    report: dict[str, Any] = {}  # on the test part of our own split, before the final pass
    reliability: Reliability | None = None
    trace: Trace | None = None
    projection: dict[str, Any] | None = None  # of the database that it is served on

    @property
    def methods(self) -> list[str]:
        return [member.method for member in self.members if member.used]

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.recipe.method,
            "chosen": self.methods,
            "nodes": self.nodes,
            "relationships": sum(self.statements_by_type.values()),
            "qualifiers": self.qualifiers,
            "seconds": self.seconds,
            "validationMrr": self.validation.get("mrr"),
            "testMrr": self.report.get("mrr"),
            "notes": self.notes,
        }
