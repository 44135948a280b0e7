"""What all commands share: the connection flags, the output flags and the progress bar."""

import functools
import importlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from kgplugin.cli import output
from kgplugin.cli.interrupts import interrupted
from kgplugin.errors import KgError
from kgplugin.progress import Progress

if TYPE_CHECKING:
    from kgplugin.client.client import Client

_CONNECTION_FLAGS = {
    "uri": "Neo4j's address. Default: NEO4J_URI, else the local Neo4j.",
    "user": "Default: NEO4J_USERNAME.",
    "password": "Default: NEO4J_PASSWORD.",
    "database": "Default: NEO4J_DATABASE.",
}
SHARED_FLAGS = *_CONNECTION_FLAGS, "as_json", "as_csv"


@dataclass
class Invocation:
    """One run of a command."""

    style: str = "table"  # or json, or csv
    login: dict[str, Any] = field(default_factory=dict)

    @functools.cached_property
    def kg(self) -> "Client":
        _import_driver_alone()
        from kgplugin.client.client import connect

        context = click.get_current_context()
        processes = context.find_root().params.get("processes", 1)
        if shared := processes > 1 or int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from kgplugin.training.crew import crew

            context.with_resource(crew(processes))
        return context.with_resource(connect(**self.login, plugin=False if shared else None))

    @property
    def json(self) -> bool:
        return self.style == "json"

    def show(self, rows: list[dict[str, Any]], empty: str = "No rows.") -> None:
        output.show(rows, self.style, empty)

    def wait(self, job_id: str, title: str) -> dict[str, Any]:
        """The job's result, with a progress bar meanwhile. An interrupt cancels the job, and says what it left."""
        try:
            with progress_bar(title) as progress:
                return self.kg.wait(job_id, progress)
        except BaseException as error:
            if interrupted.is_set() or isinstance(error, KeyboardInterrupt):
                error.add_note(self._cancel(job_id))
            raise

    def _cancel(self, job_id: str) -> str:
        try:
            [job] = self.kg.call("job.cancel", job_id)
        except KgError as error:
            return f"Job {job_id} may still be running. {error}"
        if job["status"] == "done":
            return f"The job had finished: `kgplugin job wait {job_id}` shows its result."
        return f"Job {job_id}: {job['message']}"


def _import_driver_alone() -> None:
    """The driver imports these wherever they are installed, which would triple the time that a command takes."""
    unneeded = [name for name in ("numpy", "pandas", "pyarrow") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unneeded))  # type: ignore[arg-type]
    try:
        importlib.import_module("neo4j")
    finally:
        for name in unneeded:
            del sys.modules[name]


def with_invocation(function: Callable[..., None], connects: bool = True) -> Callable[..., None]:
    """Add the shared flags to a command, whose function then takes an `Invocation` first."""

    @functools.wraps(function)
    def command(as_json: bool, as_csv: bool, **arguments: Any) -> None:
        login = {flag: arguments.pop(flag) for flag in _CONNECTION_FLAGS if connects}
        function(Invocation("json" if as_json else "csv" if as_csv else "table", login), **arguments)

    for flag, help_text in _CONNECTION_FLAGS.items() if connects else ():
        click.option(f"--{flag}", help=help_text)(command)
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")(command)
    return click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")(command)


without_connection = functools.partial(with_invocation, connects=False)


def pairs(texts: tuple[str, ...]) -> dict[str, Any]:
    """Repeated NAME=VALUE flags. A value is JSON where it parses as such, and text otherwise."""
    parsed = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise click.UsageError(f"Expected NAME=VALUE, not '{text}'.")
        try:
            parsed[name] = json.loads(value)
        except ValueError:
            parsed[name] = value
    return parsed


def spinner(title: str) -> AbstractContextManager[object]:
    """For a call that cannot tell how far it is."""
    from rich.console import Console

    return Console(stderr=True).status(title) if sys.stderr.isatty() else nullcontext()


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A `Progress` that draws itself on standard error."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[message]}", markup=False),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(output.printable(title), total=1, message="")

        def draw(state: Progress) -> None:
            if interrupted.is_set():
                raise KeyboardInterrupt
            bar.update(task, completed=state.fraction, message=output.printable(state.message))

        work = Progress(draw)
        try:
            yield work
        except BaseException as error:
            if work.leaves:
                error.add_note(work.leaves)
            raise
