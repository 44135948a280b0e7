"""The root of all errors. It lives in the lowest layer so that every layer can share it."""


class KgError(Exception):
    """A failure whose message is written for the user."""


class InputError(KgError):
    """The request or its data is wrong. Nothing was changed."""
