"""kg.train and kg.model.resume."""

import threading
from collections.abc import Callable
from functools import partial

import msgspec

from kgplugin.budget import Budget
from kgplugin.catalog.record import Minutes, Recipe
from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.tensors import choose_device
from kgplugin.operations.evaluate import Statements, graph_of
from kgplugin.options import Options
from kgplugin.paths import checked_name
from kgplugin.runtime.context import Context
from kgplugin.runtime.publishing import own_catalog
from kgplugin.runtime.replacing import install, live_record
from kgplugin.runtime.serving import catalog_of, projection_of
from kgplugin.store.database import Row
from kgplugin.store.sync.projection import Projection
from kgplugin.training.api import make_split
from kgplugin.training.checkpoint import Checkpoint
from kgplugin.training.planning import check_recipe
from kgplugin.training.properties import wanted_properties
from kgplugin.training.repeat import repeated_recipe
from kgplugin.training.session import Session, budget_for

_TASK = "train"
_starting = threading.Lock()


class TrainOptions(Recipe):
    graph: str | None = None
    force: bool = False  # replace the model of this name even if the new one is clearly worse
    repeat: str | None = None  # a model whose recipe and steps this training follows
    valid: Statements | None = None  # validation statements of your own; then nothing is held out


class ResumeOptions(Options):
    minutes: Minutes = 5.0
    device: str | None = None
    force: bool = False


def train(context: Context, model: str, config: TrainOptions) -> list[Row]:
    """Start a job that trains a model within `minutes`. One of that name answers until the new one is ready."""
    checked_name("model", model)
    recipe = Recipe(**{name: getattr(config, name) for name in Recipe.__struct_fields__})
    projection, original = context.projection(config.graph), None
    valid = None if config.valid is None else graph_of(config.valid, "valid")
    if config.repeat is not None:
        original = own_catalog(context, config.repeat).record(config.repeat)
        recipe = repeated_recipe(original, recipe)
        projection = projection_of(original) if config.graph is None else projection
        _, split = catalog_of(context).training_data(config.repeat)
        valid = valid or (split.valid if split and split.supplied else None)
    check_recipe(recipe)

    def prepare(context: Context) -> Session:
        budget = budget_for(recipe, context.progress, original)
        budget.report("Reading the graph")
        snapshot = context.snapshot(projection, wanted_properties(recipe))
        split = make_split(snapshot.graph, valid, recipe.seed, recipe.target)
        live = live_record(catalog_of(context), model)
        earlier = live.reliability.types if live and live.reliability and live.recipe.completeness is None else {}
        return Session(
            split, recipe, budget, msgspec.to_builtins(snapshot.projection), snapshot.notes, original, earlier
        )

    return _start(context, model, prepare, config.force)


def resume(context: Context, model: str, config: ResumeOptions) -> list[Row]:
    """Start a job that trains on from a model's last checkpoint, on the statements that its training began with."""
    choose_device(config.device or "auto")
    checkpoint = own_catalog(context, model).checkpoint(model)

    def prepare(context: Context) -> Session:
        def current(saved: Checkpoint) -> Graph:
            projection = msgspec.convert(saved.projection or {}, Projection)
            return context.snapshot(projection, wanted_properties(saved.recipe)).graph

        budget = Budget(60 * config.minutes, context.progress)
        return Session.resumed(checkpoint, f"The checkpoint of '{model}'", budget, config.device, current)

    return _start(context, model, prepare, config.force)


def refuse_while_training(context: Context, model: str) -> None:
    for job in context.jobs.rows():
        if (job["task"], job["subject"], job["status"]) == (_TASK, model, "running"):
            raise InputError(f"Model '{model}' is being trained by job {job['jobId']}. Wait for it, or cancel it.")


def _start(context: Context, name: str, prepare: Callable[[Context], Session], force: bool) -> list[Row]:
    def work(context: Context) -> Row:
        catalog = catalog_of(context)
        session = prepare(context)
        return install(catalog, name, session.train(partial(catalog.save_checkpoint, name)), session.budget, force)

    with _starting:
        refuse_while_training(context, name)
        return [{"jobId": context.start_job(_TASK, name, work)}]
