"""The Models view: training, a model's report and rules, and runs. Also the jobs, which every view shows."""

from collections.abc import Mapping
from typing import Any

from markupsafe import Markup
from msgspec import Struct

from kgplugin.client.client import Client
from kgplugin.errors import InputError
from kgplugin.ui.rendering import render

_RULES_A_TYPE, _MOST_RULES, _MOST_RUNS = 3, 60, 50
_TITLES = {"train": "Training", "complete": "Writing the predictions of", "undo": "Undoing run"}


class Choice(Struct):
    model: str | None = None
    type: str | None = None


class Training(Struct):
    name: str
    minutes: float
    method: str
    graph: str | None = None


class Completion(Struct):
    model: str | None = None
    sample: int | None = None
    limit: int | None = None
    lowest: float | None = None  # in per cent


class Run(Struct):
    run: str


class Watched(Struct):
    ids: list[str] = []


class Job(Struct):
    id: str


def choices(kg: Client, form: Choice) -> dict[str, Any]:
    models = sorted(kg.model.list(), key=lambda row: row["trainedAt"] or "", reverse=True)
    return {
        "models": [row["model"] for row in models if row["status"] == "ready"],
        "graphs": [row["name"] for row in kg.graph.list()],
        "table": str(render("models.html", "table", models=models)),
    }


def report(kg: Client, form: Choice) -> Markup:
    [row] = kg.model.evaluate(form.model or "")
    points = [
        {"claimed": own["confidence"], "found": own["precision"], "count": own["proposals"], "low": None, "high": None}
        for own in row["reliability"]
    ]
    return render("models.html", "report", report=row, points=points)


def rules(kg: Client, form: Choice) -> Markup:
    types, top_k = (None, _RULES_A_TYPE) if form.type is None else ([form.type], _MOST_RULES)
    try:
        rows = sorted(kg.rules.stream(model=form.model, types=types, top_k=top_k), key=lambda row: -row["weight"])
    except InputError as error:
        return render("models.html", "no_rules", reason=str(error))
    return render("models.html", "rules", rules=rows[:_MOST_RULES], found=len(rows))


def runs(kg: Client, form: Choice) -> Markup:
    rows = kg.run.list()
    return render("models.html", "runs", runs=rows[:_MOST_RUNS], found=len(rows))


def train(kg: Client, form: Training) -> Mapping[str, Any]:
    return kg.train(form.name, minutes=form.minutes, method=form.method, graph=form.graph)[0]


def complete(kg: Client, form: Completion) -> Mapping[str, Any]:
    lowest = None if form.lowest is None else form.lowest / 100
    return kg.complete.write(
        model=form.model, sample=form.sample, limit=form.limit, min_confidence=lowest, background=True
    )[0]


def undo(kg: Client, form: Run) -> Mapping[str, Any]:
    return kg.undo(form.run, background=True)[0]


def jobs(kg: Client, form: Watched) -> list[dict[str, Any]]:
    """Those that are running, and those that the page is watching."""
    return [_job(job) for job in kg.job.list() if job["status"] == "running" or job["jobId"] in form.ids]


def cancel(kg: Client, form: Job) -> None:
    kg.job.cancel(form.id)


def _job(job: Mapping[str, Any]) -> dict[str, Any]:
    """A `routine` end needs no one's attention."""
    message, routine = job["message"], job["status"] == "done"
    match job["status"], job["task"], job["result"]:
        case "done", "train", {"live": False, "notes": notes}:
            message, routine = f"The old model stays. {' '.join(notes)}", False
        case "done", "complete", {"relationshipsWritten": 0}:
            message, routine = "No link is that likely. Try a lower probability.", False
        case "done", "complete", {"relationshipsWritten": written}:
            message = f"Wrote {written:,} for review."
        case "done", "undo", {"removed": removed, "restored": restored}:
            message = f"Removed {removed:,}, and restored {restored:,}."
        case "done", _, _:
            message = ""
    return {column: job[column] for column in ("jobId", "task", "subject", "status")} | {
        "progress": float(job["progress"]),
        "title": f"{_TITLES.get(job['task'], job['task'].capitalize())} {job['subject']}",
        "message": message,
        "routine": routine,
        "run": (job["result"] or {}).get("run"),
    }


ACTIONS = choices, report, rules, runs, train, complete, undo, jobs, cancel
