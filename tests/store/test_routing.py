"""`neo4j://` addresses, against a single server that routes to itself."""

import neo4j

import kgplugin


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
