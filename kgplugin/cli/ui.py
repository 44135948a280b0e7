"""`kgplugin ui`."""

from contextlib import suppress

import click

from kgplugin.cli.common import Invocation, with_invocation


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. Default: a free one.")
@with_invocation
def ui(run: Invocation, port: int) -> None:
    """Serve a page to review predictions, ask questions and train models. Its address is its password."""
    kg = run.kg
    from kgplugin.ui.server import PageServer

    server = PageServer(kg, port)
    if run.style == "table":
        click.echo(server.address)
    else:
        run.show([{"address": server.address}])
    click.echo("Open that in a browser. Whoever has it acts as you. Ctrl-C stops it.", err=True)
    with suppress(KeyboardInterrupt):
        server.run()
    # Without the jar, jobs run in this process, and would keep it from ending.
    for job in [] if kg.has_plugin else kg.context().jobs.running():
        kg.job.cancel(job.id)


COMMANDS = (ui,)
