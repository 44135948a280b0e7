"""What every method provides: a model that is stored, a trainer that improves it, a predictor that answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.vocabulary import Alignment
from kgplugin.logic.projector import Projector
from kgplugin.logic.rules import Rule, RuleCounts
from kgplugin.options import Options
from kgplugin.progress import Progress


class StoredPath(NamedTuple):
    """A stored path: step i is entities[i] -relations[i]-> entities[i + 1]."""

    entities: tuple[int, ...]
    relations: tuple[int, ...]
    weight: float


class Evidence(NamedTuple):
    """How much of a link's score rests on stored paths from its source."""

    score: float
    carried: float  # by all its paths together
    best: float  # the highest score among the row's unstored targets
    paths: list[StoredPath]  # the strongest first, each weighted by its share of `carried`


class Estimates(NamedTuple):
    """Confidences and their 90% intervals, float32 [triples]."""

    predicted: Floats
    low: Floats
    high: Floats


class WeightedRule(NamedTuple):
    rule: Rule
    weight: float
    found_by: list[str]


class RuleSet(Protocol):
    def rules(self, type_: int) -> list[WeightedRule]:
        """The rules for a relationship type, with their weights, heaviest first. Each is stated forwards, once."""

    def count(self, rule: Rule, effort: int = ...) -> RuleCounts:
        """The rule's measures in the bound graph. They are sampled beyond `effort` edges read."""


class ConfidenceEstimator(Protocol):
    def estimate(self, triples: Ints, progress: Progress, plausibility: Floats | None = None) -> Estimates:
        """triples: [3, triples], as heads, types and tails.

        `plausibility` is the probability that each holds at all. One that does not has the confidence zero.
        """


class QualifierScorer(Protocol):
    scorable: Mask  # as a predictor's

    def score_values(self, statements: Ints, names: Ints) -> Tensor:
        """Logits of the value of one more qualifier on each stored statement, float32 [batch, entities + literals]."""


class PropertyReader(Protocol):
    """What a method can tell from properties alone."""

    new: Mask  # [entities]: those that have no edges, but a property that it reads
    titles: list[str]  # of what it reads: a property, or several together

    def new_rows(self, sources: Ints, relations: Ints) -> tuple[Floats, Floats]:
        """For links with a new end: each target's log share, float32 [batch, entities], and each row's log size.

        From a source that has edges, only the shares of new targets mean anything.
        """

    def role(self, relation: int) -> Floats:
        """float32 [entities]: the log of the chance that each has an edge of the relation."""

    def lifts(self, sources: Ints, relations: Ints, targets: Ints) -> Floats:
        """[links, titles + 1]: how far each raises the link's score over a typical target's; then the whole rise."""

    def without(self, title: str) -> "Predictor":
        """The predictor, blind to one of the `titles`."""


class Predictor(ABC):
    """A model bound to one graph. All ids are that graph's. Several threads may call it at once."""

    graph: Graph
    device: torch.device
    scorable: Mask  # [entities]: false where the model knows nothing of an entity
    uses_qualifiers: bool = False
    has_absolute_scores: bool = True  # a score means something by itself, and not only beside the others of its row
    blank: float | None = None  # the score of a target for which the model has no evidence; it is never guessed

    @abstractmethod
    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        """Logits of every target, float32 [batch, entities]; -inf where the model cannot tell.

        sources, relations: int64 [batch]. Relations are directed.
        """

    @property
    def projector(self) -> Projector | None:
        """The method's own way to follow a relation from a whole fuzzy set, if it has one."""
        return None

    @property
    def rule_set(self) -> RuleSet | None:
        """The rules of the first member that learns rules, if any."""
        return self._of_members(lambda member: member.rule_set)

    @property
    def confidence_estimator(self) -> ConfidenceEstimator | None:
        """The first member that has learned from stated confidences, if any."""
        return self._of_members(lambda member: member.confidence_estimator)

    @property
    def qualifier_scorer(self) -> QualifierScorer | None:
        """The first member that has learned to predict qualifiers' values, if any."""
        return self._of_members(lambda member: member.qualifier_scorer)

    @property
    def property_reader(self) -> PropertyReader | None:
        """The first member that reads the nodes' properties, if any."""
        return self._of_members(lambda member: member.property_reader)

    def _of_members[Capability](self, capability: Callable[["Predictor"], Capability | None]) -> Capability | None:
        offered = (capability(member) for member in self.members() if member is not self)
        return next((found for found in offered if found is not None), None)

    def rough_score(
        self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None
    ) -> Tensor:
        """`score`, to two or three digits if that is much quicker. In a blend, the other terms break the ties."""
        return self.score(sources, relations, qualifiers)

    def estimate_confidence(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor | None:
        """The confidence that each stated triple would carry, float32 [batch]; None if the method does not learn it."""
        return None

    def unknown_qualifiers(self, qualifiers: QualifierSet) -> QualifierSet:
        """Those of the pairs that the model never learned, and so ignores."""
        return ()

    def evidence(self, sources: Ints, relations: Ints, targets: Ints) -> list[Evidence | None]:
        """What supports each link, where the method can say."""
        return [None] * len(sources)

    def members(self) -> Sequence["Predictor"]:
        """The single methods' predictors, for what only one of them can tell."""
        return (self,)

    def score_at(self, sources: Tensor, relations: Tensor, targets: Tensor) -> Tensor:
        """`score` for some targets of each row, float32 [batch, width] like `targets`. It serves large graphs."""
        return self.score(sources, relations).gather(1, targets)

    def reach(self, sources: Ints, relations: Ints) -> tuple[Ints, Ints] | None:
        """The targets that it has most evidence for, as (row, target), if it can tell without scoring them all."""
        return None


class Trainer(ABC):
    """One method's way of learning from one graph. The training loop owns time, validation and checkpoints."""

    optimizers: Sequence[torch.optim.Optimizer] = ()
    finished: bool = False  # set when more time would add nothing
    fewest_steps: int = 100  # before a plateau is believed

    @abstractmethod
    def step(self, elapsed: float) -> float:
        """Do well under a second of work and return its loss. `elapsed` is the share of the budget spent."""

    def match_missingness(self, missing: Graph) -> None:  # noqa: B027
        """Learn from held-out statements how facts go missing, but not the facts."""

    def focus(self, targeted: Mask) -> None:  # noqa: B027
        """Spend more of the work on some directed relations, bool [relations]. Call it before the first step."""

    def state(self) -> dict[str, Tensor]:
        """What a later trainer of the same model needs to carry on: by default, the optimizers' tensors."""
        return {
            f"{number}.{parameter}.{name}": value
            for number, optimizer in enumerate(self.optimizers)
            for parameter, values in optimizer.state_dict()["state"].items()
            for name, value in values.items()
            if isinstance(value, Tensor)
        }

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        saved: list[dict[int, dict[str, Tensor]]] = [{} for _ in self.optimizers]
        for key, value in state.items():
            number, parameter, name = key.split(".", 2)
            saved[int(number)].setdefault(int(parameter), {})[name] = value
        for optimizer, values in zip(self.optimizers, saved, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": values})


class Model(nn.Module, ABC):
    """Its settings (JSON) and its `state_dict` (safetensors) are all that is stored."""

    method: ClassVar[str]
    Settings: ClassVar[type[Options]]
    needs_keys: ClassVar[bool]  # true if it keeps a vector per entity
    folds_in: ClassVar[bool] = False  # true if it nevertheless scores a node that came later, from its edges
    is_transductive: ClassVar[bool] = (
        True  # false if it scores a hidden training edge as it would one that it never saw
    )
    knows_any_type: ClassVar[bool] = False  # true if it also scores types that it was not trained on
    is_data_parallel: ClassVar[bool] = True  # every step makes the same updates, so that processes stay in step
    uses_device: ClassVar[bool] = True  # false if it works on the CPU wherever its scores are wanted

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        """Whether `auto` should try this method on the graph."""
        return True

    @classmethod
    def is_required(cls, graph: Graph) -> bool:
        """Whether `auto` should keep it even if it adds nothing to the ranking, for what only it can tell."""
        return False

    @classmethod
    def memory(cls, graph: Graph) -> int:
        """Roughly the most bytes that training needs."""
        return 16_000 * graph.num_entities + 200 * graph.num_statements

    @classmethod
    def fewest_seconds(cls, graph: Graph) -> float:
        """The budget below which it learns nothing on a CPU, so that `auto` need not try it."""
        return 0.0

    @classmethod
    @abstractmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        """An untrained model, sized from the graph's shape and the time budget. `overrides` are the user's settings."""

    @classmethod
    def restore(cls, settings: Options, tensors: Mapping[str, Tensor]) -> Self:
        model = cls(settings)
        model.load_state_dict(tensors)
        return model

    @classmethod
    def scores_later_nodes(cls) -> bool:
        return cls.folds_in or not cls.needs_keys

    @property
    def property_names(self) -> list[str]:
        """The nodes' properties that it reads from the graph that it is bound to."""
        return []

    def variants(self) -> list[dict[str, Any]]:
        """Changes to this model's settings that are worth a try if it converges with time to spare."""
        return []

    @abstractmethod
    def trainer(self, graph: Graph, seed: int) -> Trainer:
        """`graph` is numbered as when the model was created. A trained model gets a new trainer, which must keep what
        it has learned, to resume and for a last pass that includes the held-out statements.
        """

    @abstractmethod
    def bind(self, graph: Graph, alignment: Alignment) -> Predictor:
        """The predictor for `graph`, which may have changed since training. Call again after further training."""
