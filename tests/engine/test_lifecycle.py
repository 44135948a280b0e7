"""Reaching the engine, and what happens when it cannot be reached."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import kgplugin
from kgplugin.engine.wire import Channel
from kgplugin.errors import KgError, RetryableError
from tests.engine.support import ENDLESS, running
from tests.support import create_towns, eventually, has_ended, train


def test_a_hung_engine_keeps_no_call_from_being_terminated(child, kg):
    create_towns(kg)
    process = child.process()
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(kg.graph.project, name, cypher=f"{ENDLESS} AS {name}") for name in ("one", "two")]
        eventually(lambda: len(running(kg, "id(e) + id(p)")) == 2)
        process.suspend()
        try:
            calls.append(pool.submit(kg.graph.list))  # which the engine never takes up
            eventually(lambda: len(running(kg, "CALL kg.graph")) == 3)
            for caller in running(kg, "CALL kg.graph"):
                kg.cypher("TERMINATE TRANSACTION $id", id=caller["id"])
            assert all("terminated" in str(call.exception(timeout=20)) for call in calls)
        finally:
            process.resume()
    eventually(lambda: kg.status()[0]["callsRunning"] == 1)
    assert child.process() == process


def test_a_job_that_cannot_reach_the_engine_fails_at_once(child, kg, local_server, tmp_path):
    (local_server.folder / "import" / "one.tsv").write_text("a\tR\tb\n")
    with child.remote():
        kg.status()  # The next call takes this connection, and its job needs a new one.
        token = (tmp_path / "token").read_text()
        (tmp_path / "token").write_text("x" * 32)
        with pytest.raises(KgError, match="refused the token"):
            kg.call("load", "one.tsv")
        [job] = kg.job.list()
        with pytest.raises(RetryableError, match="did not start"):
            kg.job.wait(job["jobId"])
        (tmp_path / "token").write_text(token)
        assert kg.wait(kg.call("load", "one.tsv")[0]["jobId"])["relationshipsCreated"] == 1


def test_a_wrong_token_or_version_is_refused(child, kg, tmp_path):
    (tmp_path / "wrong").write_text("x" * 32)
    with child.remote(token_file=tmp_path / "wrong"):
        with pytest.raises(KgError, match="refused the token"):
            kg.status()
        host, port = child.address.split(":")
        with socket.create_connection((host, int(port))) as connection:
            older_jar = Channel(connection)
            older_jar.send({"version": "0.0.1", "token": (tmp_path / "token").read_text()})
            assert "The jar is version 0.0.1" in older_jar.receive()["refused"]


def test_a_remote_engine_speaks_tls(child, kg, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subject = "-subj", "/CN=engine", "-addext", "subjectAltName=IP:127.0.0.1"
    request = "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", certificate, "-keyout", key
    subprocess.run([*request, *subject], check=True, capture_output=True)
    with child.remote("--certificate", certificate, "--key", key, certificate=certificate):
        assert kg.status()[0]["pid"] == child.served.pid


def test_killing_neo4j_leaves_no_orphan_and_keeps_the_catalog(child, kg, local_server):
    create_towns(kg)
    kg.graph.project("people", labels=["Person", "Country"])
    train(kg, graph="people")
    for hung in False, True:
        processes = child.process(), local_server.process()
        if hung:
            processes[0].suspend()
            local_server.stop()
        else:
            processes[1].kill()
        eventually(lambda: all(map(has_ended, processes)))  # noqa: B023
        local_server.start()
        child.kg = kgplugin.connect()
        assert [row["name"] for row in child.kg.graph.list()] == ["people"]
    assert child.kg.predict("p1", "CITIZEN_OF", include_known=True)[0]["node"]["name"] == "c1"
    child.kg.close()
