"""The local Neo4j, and the plugin in a server of the user's own."""

import ipaddress
import json
import stat
import subprocess
import sys

import pytest

import kgplugin
from kgplugin.errors import InputError, KgError
from kgplugin.local.settings import server_settings
from kgplugin.local.tools import find_maven
from kgplugin.verbs import VERBS


def test_every_socket_is_on_loopback(kg, local_server):
    kg.status()
    java = local_server.process()
    sockets = [socket for process in [java, *java.children()] for socket in process.net_connections("inet")]
    assert sockets
    for socket in sockets:
        for end in filter(None, (socket.laddr, socket.raddr)):
            assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, socket
    assert sum(socket.status == "LISTEN" for socket in sockets) == 1
    assert not java.net_connections("udp")


def test_nothing_is_reported_or_broadcast(kg):
    rows = kg.cypher("SHOW SETTINGS YIELD name, value WHERE name =~ '.*(usage_report|fleet_[a-z]+).enabled'")
    assert {row["value"] for row in rows} == {"false"}
    assert server_settings("2026.08.1", 1)["server.fleet_discovery.enabled"] == "false"


def test_the_password_is_random_and_private(local_server, cli):
    login = json.loads(cli("db", "env", "--json").stdout)
    assert set(login) == {"uri", "user", "password"}
    assert len(login["password"]) >= 32
    assert stat.S_IMODE((local_server.folder / "password").stat().st_mode) == 0o600
    with pytest.raises(InputError, match="refused the login"):
        kgplugin.connect(login["uri"], "neo4j", "neo4j")
    assert json.loads(cli("db", "status", "--json").stdout)["running"] is True


def test_the_jar_has_exactly_the_verbs(kg):
    rows = kg.cypher("SHOW PROCEDURES YIELD name, mode, description, argumentDescription WHERE name STARTS WITH 'kg.'")
    assert {row["name"]: row["mode"] in ("WRITE", "SCHEMA") for row in rows} == {
        f"kg.{v.name}": v.writes for v in VERBS.values()
    }
    for row in rows:
        assert row["description"]
        assert row["argumentDescription"][-1]["name"] == "config"
        assert len(row["argumentDescription"]) == VERBS[row["name"][3:]].load().__code__.co_argcount - 1


def test_a_missing_tool_gets_one_line(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(KgError, match=r"^Maven is missing\. Install it: [^\n]+$"):
        find_maven()


def test_install_adds_two_files_and_can_be_reversed(cli, tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "extras").mkdir()
    (tmp_path / "conf" / "neo4j.conf").write_text("#server.directories.plugins=x\nserver.directories.plugins=extras\n")

    def files():
        return {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    cli("install", tmp_path)
    assert files().keys() - before.keys() == {"extras/kgplugin.jar", "conf/kg.conf"}
    assert f"engine.python={sys.executable}".encode() in files()["conf/kg.conf"]
    cli("install", tmp_path, "--remove")
    assert files() == before
    assert "neo4j.conf" in cli("install", tmp_path / "extras", code=1).stderr


def test_doctor_names_the_broken_link(kg, local_server, cli):
    rows = {row["check"]: row for row in map(json.loads, cli("doctor", "--json").stdout.splitlines())}
    assert [row["ok"] for row in rows.values()] == [True] * 8
    assert rows["device"]["detail"].startswith(("cpu", "cuda"))
    failed = json.loads(
        cli("doctor", "--json", "--uri", local_server.start().uri, "--password", "wrong", code=1).stdout
    )
    assert (failed["check"], failed["ok"]) == ("neo4j", False)
    assert "NEO4J_URI" in failed["fix"]


@pytest.mark.parametrize(("arguments", "unwanted"), [(["--help"], "neo4j"), (["runs"], "pandas")])
def test_commands_import_only_what_they_need(kg, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "kgplugin", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "kgplugin.cli.main" in imported
    assert not imported & {"torch", "numpy.linalg", f"{unwanted}.core", f"{unwanted}.api"}
