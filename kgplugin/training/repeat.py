"""Turns a trained model's record into the recipe and the steps that train it again."""

import msgspec

from kgplugin.catalog.record import Member, Phase, Recipe, Record, Trace
from kgplugin.errors import InputError
from kgplugin.training import schedule

_FREE = "device"  # the one option that a repeated training may change


def repeated_recipe(original: Record, given: Recipe) -> Recipe:
    default = Recipe()
    for field in msgspec.structs.fields(Recipe):
        value = getattr(given, field.name)
        if field.name != _FREE and value not in (getattr(default, field.name), getattr(original.recipe, field.name)):
            raise InputError(f"'repeat' takes '{field.encode_name}' from the model that it repeats. Leave it out.")
    return (
        original.recipe
        if given.device == default.device
        else msgspec.structs.replace(original.recipe, device=given.device)
    )


def trace_of(original: Record) -> Trace:
    """A member whose steps were not written down takes as many, at an even pace."""
    trace = original.trace or Trace({}, None, {})
    phases = {member.method: trace.phases.get(member.method) or _evenly(member) for member in original.members}
    return msgspec.structs.replace(trace, phases=phases)


def _evenly(member: Member) -> list[Phase]:
    runs: schedule.Runs = []
    for position in schedule.by_steps(member.steps):
        schedule.extend(runs, position)
    return [Phase(runs, member.steps)]
