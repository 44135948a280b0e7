"""Puts the plugin into an existing Neo4j, and takes it out again. No file of the server's own is touched."""

import os
from pathlib import Path

from kgplugin.drafts import draft_of
from kgplugin.errors import InputError, KgError
from kgplugin.local.platforms import platform_fault
from kgplugin.local.settings import plugin_settings, render
from kgplugin.local.tools import plugin_jar


def require_platform() -> None:
    if fault := platform_fault():
        raise KgError(fault)


def installed_files(neo4j_home: Path) -> tuple[Path, Path]:
    """Where the jar and its settings belong."""
    conf = neo4j_home / os.environ.get("NEO4J_CONF", "conf")
    if not (conf / "neo4j.conf").exists():
        raise InputError(
            f"There is no {conf / 'neo4j.conf'}. Give Neo4j's home, and set NEO4J_CONF if it lies elsewhere."
        )
    plugins = "plugins"
    for line in (conf / "neo4j.conf").read_text().splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "server.directories.plugins":
            plugins = value.strip()
    return neo4j_home / plugins / "kgplugin.jar", conf / "kg.conf"


def install(neo4j_home: Path) -> list[Path]:
    """The files written. Settings that are there already stay as they are."""
    require_platform()
    jar, settings = installed_files(neo4j_home)
    jar.parent.mkdir(exist_ok=True)
    # A running server has the old jar open, so it is replaced and not overwritten.
    with draft_of(jar, suffix=".part") as new_jar:
        new_jar.write_bytes(plugin_jar().read_bytes())
        if settings.exists():
            return [jar]
        with draft_of(settings) as new_settings:
            new_settings.write_bytes(render(plugin_settings(neo4j_home.absolute() / "data" / "kgplugin")))
    return [jar, settings]


def uninstall(neo4j_home: Path) -> list[Path]:
    """The files removed. Models and data stay."""
    present = [file for file in installed_files(neo4j_home) if file.exists()]
    for file in present:
        file.unlink()
    return present
