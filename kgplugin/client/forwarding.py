"""What gives the generated methods their bodies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, cast

from kgplugin.client.values import Rows
from kgplugin.errors import InputError
from kgplugin.options import UNKNOWN_KEY


class KeywordError(InputError, TypeError):
    """A verb was given a keyword that it does not take."""


class Group:
    """The verbs whose names begin alike, such as `kg.model`."""

    def __init__(self, forward: Callable[..., Rows[Any]]) -> None:
        self._forward = forward


def verb[Method: Callable[..., Any]](name: str) -> Callable[[Method], Method]:
    """The signature is for editors and checkers. The verb itself checks a call, as it does one from Cypher."""

    def decorate(method: Method) -> Method:
        @wraps(method)
        def forward(group: Group, /, *arguments: Any, **config: Any) -> Rows[Any]:
            return group._forward(name, *arguments, **config)

        return cast(Method, forward)

    return decorate


@contextmanager
def checking_keywords() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        # Only a message crosses Neo4j.
        if str(error).startswith(f"Unknown {UNKNOWN_KEY} "):
            raise KeywordError(str(error)) from None
        raise
