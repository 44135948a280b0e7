"""Values that are derived from an immutable object, such as a graph's indexes, and live as long as it does."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate
from weakref import WeakKeyDictionary


def derived[Owner, **Arguments, Value](
    build: Callable[Concatenate[Owner, Arguments], Value],
) -> Callable[Concatenate[Owner, Arguments], Value]:
    """Cache `build(owner, *arguments)` until the owner is freed. The value must not refer to its owner."""
    built: WeakKeyDictionary[Owner, dict[Any, Value]] = WeakKeyDictionary()

    @wraps(build)
    def cached(owner: Owner, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        values, key = built.setdefault(owner, {}), (arguments, *keywords.items())
        if key not in values:
            values.setdefault(key, build(owner, *arguments, **keywords))
        return values[key]

    return cached
