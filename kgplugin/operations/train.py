"""kg.train and kg.model.resume."""

import threading
from collections.abc import Callable
from functools import partial

import msgspec

from kgplugin.catalog.record import Minutes, Recipe
from kgplugin.errors import InputError
from kgplugin.graph.tensors import choose_device
from kgplugin.operations.evaluate import Statements, graph_of
from kgplugin.options import Options
from kgplugin.paths import checked_name
from kgplugin.runtime.context import Context
from kgplugin.runtime.serving import catalog_of
from kgplugin.store.database import Row
from kgplugin.training.api import make_split
from kgplugin.training.loop import Budget
from kgplugin.training.planning import check_recipe
from kgplugin.training.session import Session

_TASK = "train"
_starting = threading.Lock()


class TrainOptions(Recipe):
    graph: str | None = None
    valid: Statements | None = None  # validation statements of your own; then nothing is held out


class ResumeOptions(Options):
    minutes: Minutes = 5.0
    device: str | None = None


def train(context: Context, model: str, config: TrainOptions) -> list[Row]:
    """Start a job that trains a model within `minutes`. One of that name answers until the new one is ready."""
    checked_name("model", model)
    recipe = Recipe(**{name: getattr(config, name) for name in Recipe.__struct_fields__})
    check_recipe(recipe)
    projection = context.projection(config.graph)
    valid = None if config.valid is None else graph_of(config.valid, "valid")

    def prepare(context: Context, budget: Budget) -> Session:
        budget.report("Reading the graph")
        snapshot = context.snapshot(projection)
        split = make_split(snapshot.graph, valid, recipe.seed)
        return Session(split, recipe, budget, msgspec.to_builtins(snapshot.projection), snapshot.notes)

    return _start(context, model, config.minutes, prepare)


def resume(context: Context, model: str, config: ResumeOptions) -> list[Row]:
    """Start a job that trains on from a model's last checkpoint, on the statements that its training began with."""
    choose_device(config.device or "auto")
    checkpoint = catalog_of(context).checkpoint(model)
    return _start(
        context,
        model,
        config.minutes,
        lambda _, budget: Session.resumed(checkpoint, f"The checkpoint of '{model}'", budget, config.device),
    )


def refuse_while_training(context: Context, model: str) -> None:
    for job in context.jobs.rows():
        if (job["task"], job["subject"], job["status"]) == (_TASK, model, "running"):
            raise InputError(f"Model '{model}' is being trained by job {job['jobId']}. Wait for it, or cancel it.")


def _start(context: Context, name: str, minutes: float, prepare: Callable[[Context, Budget], Session]) -> list[Row]:
    def work(context: Context) -> Row:
        catalog, budget = catalog_of(context), Budget(60 * minutes, context.progress)
        model = prepare(context, budget).train(partial(catalog.save_checkpoint, name))
        budget.report("Saving")
        catalog.save(name, model)
        return {"model": name} | model.record.summary()

    with _starting:
        refuse_while_training(context, name)
        return [{"jobId": context.start_job(_TASK, name, work)}]
