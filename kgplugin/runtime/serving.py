"""A named model, bound to the database as it is now. Every verb that asks a model starts here."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import msgspec

from kgplugin.catalog.folder import Catalog
from kgplugin.catalog.record import Record
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import Predictor
from kgplugin.runtime.context import Context
from kgplugin.runtime.publishing import ModelSource, catalog_in, find_model, published_models
from kgplugin.store.sync.projection import Projection
from kgplugin.store.sync.snapshot import Snapshot

_MOST_HELD = 4
# One copy of a published model serves all its users.
_loaded = WeakValueDictionary[Hashable, TrainedModel]()


@dataclass(frozen=True, eq=False)
class Served:
    """The same object is handed out until the model or its graph changes."""

    name: str
    snapshot: Snapshot
    scorer: LinkScorer
    model: TrainedModel
    owner_id: str  # the same for everyone who uses a published model

    @property
    def predictor(self) -> Predictor:
        return self.scorer.predictor

    @property
    def record(self) -> Record:
        return self.model.record


@dataclass(eq=False)
class _Held:
    version: Hashable
    model: TrainedModel
    projection: Projection
    served: Served | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(eq=False)
class _Shelf:
    """The models in memory, the most recently used last."""

    held: OrderedDict[str, _Held] = field(default_factory=OrderedDict)
    lock: threading.Lock = field(default_factory=threading.Lock)


def catalog_of(context: Context) -> Catalog:
    """The caller's own models. To read one that may be another's, use `find_model`."""
    return catalog_in(context.folder)


def projection_of(record: Record) -> Projection:
    return msgspec.convert(record.projection or {}, Projection)


def model_projection(context: Context, name: str) -> Projection:
    """Of the caller's own model or a published one."""
    source = find_model(context, name)
    return source.usable(projection_of(source.record()))


def serve(context: Context, name: str | None, methods: Sequence[str] = ()) -> Served:
    """With `methods`, the model must include one of them. Without a name, exactly one model must fit."""
    name = choose_model(context, name, methods)
    source = find_model(context, name)
    held = _hold(context, source)
    if methods and not set(methods) & set(held.model.members):
        raise InputError(f"Model '{name}' is made of {', '.join(held.model.members)}. This needs {_either(methods)}.")
    snapshot = context.snapshot(source.usable(held.projection), held.model.record.features)
    with held.lock:
        if held.served is None or held.served.snapshot is not snapshot:
            held.served = Served(name, snapshot, held.model.bind(snapshot.graph), held.model, source.owner_id)
        return held.served


def choose_model(context: Context, name: str | None, methods: Sequence[str] = ()) -> str:
    """Without a name, the caller's own models come before published ones."""
    if name is not None:
        return name

    def fitting(names: Iterable[str]) -> list[str]:
        return [name for name in names if not methods or {*methods} & {*find_model(context, name).record().methods}]

    names = fitting(catalog_of(context).names()) or fitting(published_models(context))
    if not names:
        wanted = f" with {_either(methods)}" if methods else ""
        raise InputError(f"There is no model{wanted} yet. Train one with kg.train, or `kgplugin train`.")
    if len(names) > 1:
        raise InputError(f"Name the model to use: {', '.join(names)}.")
    return names[0]


def forget(context: Context, name: str) -> None:
    """Free the memory of a model that was dropped."""
    shelf = _shelf(context)
    with shelf.lock:
        shelf.held.pop(name, None)


def _shelf(context: Context) -> _Shelf:
    return context.cache.setdefault(_Shelf, _Shelf())


def _hold(context: Context, source: ModelSource) -> _Held:
    catalog, name, shelf = source.catalog, source.name, _shelf(context)
    version = catalog, name, catalog.version(name)
    with shelf.lock:
        held = shelf.held.pop(name, None)
        if held is None or held.version != version:
            model = _loaded.get(version) or _loaded.setdefault(version, catalog.load(name))
            held = _Held(version, model, projection_of(model.record))
        shelf.held[name] = held
        if len(shelf.held) > _MOST_HELD:
            shelf.held.popitem(last=False)
        return held


def _either(methods: Sequence[str]) -> str:
    return "method " + " or ".join(f"'{method}'" for method in methods)
