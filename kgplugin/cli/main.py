"""The `kgplugin` command."""

import sys
from typing import Any

import click

from kgplugin.cli import (
    completing,
    confidence,
    database,
    demo,
    duplicates,
    graphs,
    loading,
    matching,
    qualifiers,
    querying,
    rules,
    scoring,
    training,
    ui,
    values,
)
from kgplugin.cli.interrupts import interrupted, noting_interrupts
from kgplugin.cli.output import printable
from kgplugin.errors import KgError
from kgplugin.version import __version__

_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        with noting_interrupts():
            try:
                return super().invoke(context)
            except BaseException as error:
                notes = getattr(error, "__notes__", [])  # on what the work left behind
                if interrupted.is_set() or isinstance(error, KeyboardInterrupt):
                    click.echo(printable(" ".join(["Interrupted.", *notes])), err=True)
                    sys.exit(_INTERRUPTED)
                if isinstance(error, KgError | OSError) and not isinstance(error, BrokenPipeError):
                    raise click.ClickException(printable(" ".join([str(error), *notes]))) from None
                raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="kgplugin")
@click.option(
    "--processes", type=click.IntRange(1), default=1, help="Share a training or completion among this many, one a GPU."
)
def main(processes: int) -> None:
    """Ask Neo4j questions as if the graph were complete. Start with `kgplugin demo`."""


for _area in (
    database,
    graphs,
    loading,
    training,
    matching,
    querying,
    scoring,
    qualifiers,
    confidence,
    rules,
    completing,
    duplicates,
    values,
    ui,
    demo,
):
    for _command in _area.COMMANDS:
        main.add_command(_command)
