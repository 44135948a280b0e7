"""Makes a finished training the live model, unless it is clearly worse than the one that it would replace."""

from contextlib import suppress

from kgplugin.budget import Allowance, Budget
from kgplugin.catalog.folder import Catalog
from kgplugin.catalog.record import Record
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError
from kgplugin.evaluation.retraining import compare, moved_proposals
from kgplugin.store.database import Row

_COMPARING_SHARE, _MOST_COMPARING_SECONDS = 0.03, 10.0


def live_record(catalog: Catalog, name: str) -> Record | None:
    """A model that cannot be read is as good as none."""
    with suppress(InputError):
        return catalog.record(name)
    return None


def install(catalog: Catalog, name: str, model: TrainedModel, budget: Budget, force: bool) -> Row:
    """Returns the training's summary."""
    summary: Row = {"model": name} | model.record.summary() | {"live": True, "comparison": None, "proposals": None}
    summary["features"] = model.record.features
    summary["notes"] = notes = list(summary["notes"])
    old = None
    with suppress(InputError):
        old = catalog.load(name)
    if old and model.split:
        budget.report("Comparing with the live model")
        seconds = min(_COMPARING_SHARE * budget.seconds, _MOST_COMPARING_SECONDS)
        moved = moved_proposals(old, model, model.split.known, Allowance(seconds, Budget(seconds, budget.progress)))
        before, after, both = (f"{moved[count]:,}" for count in ("before", "after", "both"))
        about = "about " if moved["sampled"] else ""
        notes.append(f"Links at 0.5 or more: {about}{before} before, {after} now, {both} in both.")
        summary["proposals"] = moved
        if comparison := compare(old, model):
            notes.append(
                f"On the {comparison.facts:,} test facts that both held out, "
                f"MRR went from {comparison.before:.3f} to {comparison.after:.3f}."
            )
            summary |= {"comparison": vars(comparison), "live": force or not comparison.is_clearly_worse}
        if not summary["live"]:
            notes.append(
                f"That is clearly worse, so the old model '{name}' keeps answering. "
                "Give this training more minutes with kg.model.resume, or set force: true to replace it anyway."
            )
    if summary["live"]:
        budget.progress.report(message="Saving")
        catalog.save(name, model)
    return summary
