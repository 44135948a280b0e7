"""The list of verbs. The procedures, the command line and the Python API are all faces on it."""

import importlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

NODE_MARK, RELATIONSHIP_MARK = "_kgNode", "_kgRelationship"
_IMPORTING = threading.RLock()


@dataclass(frozen=True)
class Verb:
    """`kg.<name>(arguments..., config)` runs `kgplugin.operations.<target>(context, arguments..., config)`."""

    name: str
    target: str
    writes: bool = False

    def load(self) -> Callable[..., list[dict[str, Any]]]:
        module, function = self.target.split(":")
        # Two threads that import torch by different routes can each meet the other's half-made modules.
        with _IMPORTING:
            return getattr(importlib.import_module(f"kgplugin.operations.{module}"), function)


VERBS = {
    verb.name: verb
    for verb in (
        Verb("status", "status:status"),
        Verb("load", "load:load", writes=True),
        Verb("graph.project", "graphs:project"),
        Verb("graph.list", "graphs:list_graphs"),
        Verb("graph.drop", "graphs:drop"),
        Verb("graph.export", "graphs:export"),
        Verb("train", "train:train"),
        Verb("model.resume", "train:resume"),
        Verb("model.list", "models:list_models"),
        Verb("model.drop", "models:drop"),
        Verb("model.export", "models:export_model"),
        Verb("model.import", "models:import_model"),
        Verb("model.calibrate", "calibrate:calibrate"),
        Verb("model.publish", "sharing:publish"),
        Verb("model.unpublish", "sharing:unpublish"),
        Verb("model.owners", "sharing:list_owners"),
        Verb("model.reassign", "sharing:reassign"),
        Verb("model.evaluate", "evaluate:evaluate"),
        Verb("model.split", "evaluate:export_split"),
        Verb("job.list", "jobs:list_jobs"),
        Verb("job.wait", "jobs:wait"),
        Verb("job.cancel", "jobs:cancel"),
        Verb("match", "match:match"),
        Verb("match.write", "complete:write_matches", writes=True),
        Verb("query", "query:query"),
        Verb("query.batch", "query:batch"),
        Verb("query.evaluate", "evaluate_queries:evaluate"),
        Verb("query.write", "complete:write_answers", writes=True),
        Verb("count", "query:count"),
        Verb("explain", "explain:explain"),
        Verb("score", "score:score"),
        Verb("predict", "predict:predict"),
        Verb("predict.qualifier", "qualifiers:predict_qualifier"),
        Verb("predict.property", "values:predict_property"),
        Verb("predict.label", "values:predict_label"),
        Verb("values.stream", "values:stream"),
        Verb("values.write", "values:write", writes=True),
        Verb("duplicates.stream", "duplicates:stream"),
        Verb("duplicates.write", "duplicates:write", writes=True),
        Verb("duplicates.types", "duplicates:synonyms"),
        Verb("confidence.stream", "confidence:stream"),
        Verb("confidence.doubts", "confidence:doubts"),
        Verb("confidence.write", "confidence:write", writes=True),
        Verb("rules.stream", "rules:stream"),
        Verb("rules.write", "rules:write", writes=True),
        Verb("complete.stream", "complete:stream"),
        Verb("complete.estimate", "complete:estimate"),
        Verb("complete.write", "complete:write", writes=True),
        Verb("prediction.list", "review:list_predictions"),
        Verb("prediction.count", "review:count_predictions"),
        Verb("accept", "review:accept", writes=True),
        Verb("reject", "review:reject", writes=True),
        Verb("comment", "review:comment", writes=True),
        Verb("verdict.list", "review:list_verdicts"),
        Verb("verdict.withdraw", "review:withdraw", writes=True),
        Verb("undo", "undo:undo", writes=True),
        Verb("run.list", "undo:list_runs"),
        Verb("purge", "undo:purge", writes=True),
    )
}
