"""The two files that configure a server: neo4j.conf and the plugin's kg.conf."""

import sys
from pathlib import Path

from kgplugin.memory import total_memory

_PAGE_CACHE_SHARE = 0.15


def render(settings: dict[str, object]) -> bytes:
    """Java properties."""
    return "".join(f"{key}={value}\n".replace("\\", "\\\\") for key, value in settings.items()).encode()


def plugin_settings(engine_home: Path) -> dict[str, object]:
    """Start the engine from this Python environment."""
    return {"engine.python": sys.executable, "engine.home": engine_home}


def server_settings(version: str, port: int) -> dict[str, object]:
    """Loopback only, and nothing reported or broadcast."""
    settings: dict[str, object] = {
        "dbms.usage_report.enabled": "false",
        "client.allow_telemetry": "false",
        "server.bolt.telemetry.enabled": "false",
        "server.default_listen_address": "127.0.0.1",
        "server.bolt.listen_address": f"127.0.0.1:{port}",
        "server.bolt.advertised_address": f"127.0.0.1:{port}",
        # Stopping would otherwise idle for five seconds after the last connection has closed.
        "internal.dbms.bolt.netty_server_shutdown_quiet_period": 0,
        "server.http.enabled": "false",
        "server.https.enabled": "false",
        "server.directories.import": "import",
        "server.memory.pagecache.size": int(total_memory() * _PAGE_CACHE_SHARE),
        "db.tx_log.preallocate": "false",
        "db.tx_log.rotation.retention_policy": "keep_none",
    }
    # A server refuses keys that are newer than itself.
    release = tuple(int(part) for part in version.split(".")[:2])
    if release >= (2025, 11):
        settings["dbms.fleet_manager.enabled"] = "false"
    if release >= (2026, 5):
        settings["server.fleet_discovery.enabled"] = "false"
    return settings
