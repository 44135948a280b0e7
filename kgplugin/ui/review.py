"""The Review view: the queue, verdicts, and how those compare with what was claimed."""

import math
from collections import Counter, defaultdict
from statistics import fmean
from typing import Annotated, Any, Literal

from markupsafe import Markup
from msgspec import Meta, Struct

from kgplugin.client.client import Client
from kgplugin.errors import InputError
from kgplugin.ui.reasons import drawings
from kgplugin.ui.rendering import render

Percent = Annotated[float, Meta(ge=0, le=100)]

_CARDS_AT_ONCE = 20
_LATEST_VERDICTS = 5
_BINS = 5  # so that a hundred verdicts put some twenty in each
_Z = 1.645  # for a 90% interval, as the predictions have


class Filters(Struct):
    type: str | None = None
    run: str | None = None
    model: str | None = None
    lowest: Percent | None = None
    highest: Percent | None = None
    exclude: list[str] = []  # the ids that the page holds already

    def shared(self) -> dict[str, Any]:
        """The filters that hold for every type and run."""
        bounds = {"min_confidence": self.lowest, "max_confidence": self.highest}
        return {"model": self.model} | {name: bound / 100 for name, bound in bounds.items() if bound is not None}


class Judgement(Struct):
    id: str
    verdict: Literal["accept", "reject"]
    comment: str | None = None


class Remark(Struct):
    id: str
    comment: str


class Subject(Struct):
    id: str


class Refit(Struct):
    model: str


def queue(kg: Client, form: Filters) -> Markup:
    types = None if form.type is None else [form.type]
    rows = kg.prediction.list(
        run=form.run, types=types, exclude=form.exclude or None, limit=_CARDS_AT_ONCE, **form.shared()
    )
    return render("review.html", "cards", links=zip(rows, drawings(kg, rows), strict=True))


def counts(kg: Client, form: Filters) -> dict[str, Any]:
    """How many pass all the filters, and how many each choice of a type or a run would give."""
    rows, types, runs = kg.prediction.count(**form.shared()), Counter[str](), Counter[str]()
    for row in rows:
        types[row["type"]] += row["count"] * (form.run in (None, row["run"]))
        runs[row["run"]] += row["count"] * (form.type in (None, row["type"]))
    models = {row["run"]: row["model"] for row in rows}
    return {
        "waiting": types.total() if form.type is None else types[form.type],
        "type": [(type_, f"{type_} ({count:,})") for type_, count in sorted(types.items())],
        "run": [(run, f"{run} of {models[run]} ({count:,})") for run, count in runs.most_common()],
    }


def judge(kg: Client, form: Judgement) -> None:
    kg.call(form.verdict, form.id, comment=form.comment)


def comment(kg: Client, form: Remark) -> Markup:
    return render("link.html", "comments", texts=kg.comment(form.id, form.comment)[0]["comments"])


def take_back(kg: Client, form: Subject) -> Markup:
    """The prediction's comments, as they are now."""
    [row] = kg.verdict.withdraw(form.id, reopen=True)
    if row["relationship"] is None:
        raise InputError("The verdict was taken back, but its prediction is gone. Write predictions again to see it.")
    return render("link.html", "comments", texts=row["comments"])


def verdicts(kg: Client, form: Filters) -> Markup:
    rows = kg.verdict.list(types=None if form.type is None else [form.type])
    bins = defaultdict[int, list[tuple[float, bool]]](list)
    for row in rows:
        if row["confidence"] is not None:
            outcome = row["confidence"], row["verdict"] == "accepted"
            bins[min(int(row["confidence"] * _BINS), _BINS - 1)].append(outcome)
    outcomes = [outcome for own in bins.values() for outcome in own]
    return render(
        "review.html",
        "verdicts",
        overall=_point(outcomes) if outcomes else None,
        points=[_point(bins[number]) for number in sorted(bins)],
        latest=rows[:_LATEST_VERDICTS],
    )


def refit(kg: Client, form: Refit) -> Markup:
    return render("review.html", "refitted", row=kg.model.calibrate(form.model)[0])


def _point(outcomes: list[tuple[float, bool]]) -> dict[str, float]:
    """With Wilson's interval."""
    claimed, share = map(fmean, zip(*outcomes, strict=True))
    count = len(outcomes)
    centre, spread = share * count + _Z**2 / 2, _Z * math.sqrt(share * (1 - share) * count + _Z**2 / 4)
    low, high = ((centre + side * spread) / (count + _Z**2) for side in (-1, 1))
    return {"claimed": claimed, "found": share, "count": count, "low": low, "high": high}


ACTIONS = queue, counts, judge, comment, take_back, verdicts, refit
