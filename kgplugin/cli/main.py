"""The `kgplugin` command."""

import sys
from typing import Any

import click

from kgplugin.cli import completing, confidence, database, demo, graphs, loading, qualifiers, querying, rules, training
from kgplugin.cli.output import printable
from kgplugin.errors import KgError
from kgplugin.version import __version__

_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except BrokenPipeError:
            raise
        except (KgError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="kgplugin")
def main() -> None:
    """Ask Neo4j questions as if the graph were complete. Start with `kgplugin demo`."""


for _area in database, graphs, loading, training, querying, qualifiers, confidence, rules, completing, demo:
    for _command in _area.COMMANDS:
        main.add_command(_command)
