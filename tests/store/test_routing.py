"""`neo4j://` addresses, against a single server that routes to itself, and a cluster's failures, simulated."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import neo4j
import pytest

import kgplugin
from kgplugin.errors import DatabaseError, OutcomeUnknown
from kgplugin.store import retry

COMMIT = b"\x00\x02\xb0\x12\x00\x00"


@pytest.fixture
def flaky(kg, server):
    """A client with no jar, through a relay. `cuts` are the bytes after which its connection breaks, once each."""
    login, cuts = server.start(), []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(login.uri).port)) as neo4j_end:
                while data := (source := select.select([self.request, neo4j_end], [], [])[0][0]).recv(65536):
                    (neo4j_end if source is self.request else self.request).sendall(data)
                    if source is self.request and cuts and cuts[0] in data:
                        cuts.pop(0)
                        neo4j_end.recv(65536)  # The server answers, and the client never hears.
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,)).start()
        try:
            address = f"bolt://127.0.0.1:{relay.server_address[1]}"
            with kgplugin.connect(address, login.user, login.password, plugin=False) as client:
                yield client, cuts
        finally:
            relay.shutdown()


def count(kg, pattern):
    return kg.cypher(f"RETURN COUNT {{ {pattern} }} AS n")[0]["n"]


def refuse(monkeypatch, errors):
    """Each statement of a transaction raises the next of `errors`, while there are any."""
    run = neo4j.Transaction.run

    def refusing(*arguments):
        if errors:
            raise errors.pop()
        return run(*arguments)

    monkeypatch.setattr(neo4j.Transaction, "run", refusing)


def test_a_load_outlasts_lost_connections(kg, flaky, tmp_path):
    (file := tmp_path / "links.tsv").write_text("a\tR\tb\nb\tR\tc\n")
    client, cuts = flaky
    cuts += b"db.relationshipTypes", b"CREATE CONSTRAINT", b"SET n += $properties", b"CREATE (n:Resource"
    assert client.load(file)["relationshipsCreated"] == 2
    assert (cuts, count(kg, "(:Resource)"), count(kg, "()-[:R]->()")) == ([], 3, 2)


def test_a_write_is_repeated_only_if_it_was_not_committed(kg, flaky):
    client, cuts = flaky
    cuts.append(b"CREATE (:Cut)")
    client.database.write("CREATE (:Cut)")
    cuts.append(COMMIT)
    with pytest.raises(OutcomeUnknown):
        client.database.write("CREATE (:Committed)")
    cuts.append(b"CREATE (:Own)")
    with pytest.raises(OutcomeUnknown):
        client.cypher("CREATE (:Own)")
    assert (count(kg, "(:Cut)"), count(kg, "(:Committed)")) == (1, 1)
    assert count(kg, "(:Own)") <= 1


def test_a_load_waits_for_a_new_leader_but_not_for_ever(kg_bolt, monkeypatch, tmp_path):
    (file := tmp_path / "links.tsv").write_text("a\tR\tb\n")
    errors = [neo4j.exceptions.NotALeader(), neo4j.exceptions.SessionExpired("Expired")] * 5
    refuse(monkeypatch, errors)
    monkeypatch.setattr(retry, "_LONGEST_PAUSE", 0)
    assert kg_bolt.load(file)["relationshipsCreated"] == 1
    errors.append(neo4j.exceptions.SessionExpired("Expired"))
    monkeypatch.setattr(retry, "_OUTAGE_SECONDS", 0)
    with pytest.raises(DatabaseError, match=r"Expired\. Gave up"):
        kg_bolt.load(file)


def test_reads_writes_and_procedures_go_through_a_routing_address(kg, server, cases):
    login = server.start()
    address = login.uri.replace("bolt://", "neo4j://")
    with kgplugin.connect(address, login.user, login.password) as routed:
        assert isinstance(routed.database.driver, neo4j.Neo4jDriver)
        assert routed.load(cases / "01_annotations.ttl")["relationshipsCreated"] > 0
        assert routed.has_plugin
        through_jar = routed.tensors(device="cpu").triples.tolist()
    with kgplugin.connect(address, login.user, login.password, plugin=False) as routed:
        assert routed.tensors(device="cpu").triples.tolist() == through_jar != []
