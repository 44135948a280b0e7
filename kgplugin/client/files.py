"""The client's verbs whose files are read and written by the caller's own process."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgplugin.options import parse_options
from kgplugin.progress import Progress
from kgplugin.store.database import Row

if TYPE_CHECKING:
    from kgplugin.client.client import Client


def _camel(config: dict[str, Any]) -> dict[str, Any]:
    return {re.sub(r"_(.)", lambda match: match[1].upper(), key): value for key, value in config.items()}


def load(client: "Client", inputs: Any, /, *, progress: Progress | None = None, **config: Any) -> Row:
    """Load a path, a data frame, an rdflib graph, a binary stream or a list of them, and return the summary."""
    from kgloaders.read import as_list
    from kgplugin.local.offline_import import import_offline
    from kgplugin.operations.load import LoadOptions, load_inputs

    labels = config.pop("labels", None)
    options = parse_options(LoadOptions, _camel(config))
    importer = partial(import_offline, client.server, client.database) if client.server else None
    return load_inputs(client.context(progress), inputs, options, [] if labels is None else as_list(labels), importer)


def export(client: "Client", file: str | Path, /, *, progress: Progress | None = None, **config: Any) -> Row:
    """Write the graph to a file, and return a summary."""
    from kgplugin.operations.export import ExportOptions, export_file

    return export_file(client.context(progress), file, parse_options(ExportOptions, _camel(config)))
