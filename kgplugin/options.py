"""Option maps: camelCase keys, checked types, and unknown keys refused by name."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from kgplugin.errors import InputError, unknown

Count = Annotated[int, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

UNKNOWN_KEY = "config key"

# An empty list could mean all or none, and a write that takes it for the wrong one replaces too much.
_SCOPES = "types", "labels", "nodes", "around", "targets", "targetLabels"


class Options(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    """Base of every verb's config map and every method's settings."""


def parse_options[Parsed: Options](kind: type[Parsed], given: Mapping[str, Any] | None) -> Parsed:
    """Check `given` against `kind`. A null value means the default."""
    keys = {field.encode_name: field.default for field in msgspec.structs.fields(kind)} if given else {}
    for key, value in (given or {}).items():
        if key not in keys:
            raise unknown(UNKNOWN_KEY, key, keys)
        if key in _SCOPES and keys[key] is None and isinstance(value, list | tuple) and not value:
            raise InputError(f"'{key}' is empty. Leave it out to take all.")
    try:
        return msgspec.convert({key: value for key, value in (given or {}).items() if value is not None}, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad config value: {str(error).replace('`$.', '`')}.") from None
