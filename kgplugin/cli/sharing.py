"""Commands that share models and hand them on."""

import click

from kgplugin.cli.common import Invocation, with_invocation


@click.command()
@click.argument("model")
@with_invocation
def publish(run: Invocation, model: str) -> None:
    """Let the database's other users answer with your model."""
    run.show(run.kg.call("model.publish", model))


@click.command()
@click.argument("model")
@with_invocation
def unpublish(run: Invocation, model: str) -> None:
    """Make a published model its owner's alone again."""
    run.show(run.kg.call("model.unpublish", model))


@click.command()
@with_invocation
def owners(run: Invocation) -> None:
    """For administrators: list who owns which models and projections."""
    run.show(run.kg.call("model.owners"), "Nobody has a model or a projection.")


@click.command()
@click.argument("owner")
@click.argument("heir", metavar="USER")
@click.option("--model", "models", multiple=True, help="Move only this model. Default: all, and the projections.")
@with_invocation
def reassign(run: Invocation, owner: str, heir: str, models: tuple[str, ...]) -> None:
    """For administrators: give an owner's models and projections to a user."""
    run.show(run.kg.call("model.reassign", owner, heir, models=list(models) or None))


MODEL_COMMANDS = publish, unpublish, owners, reassign
