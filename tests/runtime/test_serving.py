"""A model served from a simulated GPU."""

from kgplugin.kernels.edges import Edges
from kgplugin.training import api
from tests.simulated_gpu import simulated_gpu
from tests.support import create_towns
from tests.training.support import towns


def test_the_graph_goes_to_the_gpu_once_for_each_version(kg_bolt, data, monkeypatch):
    kg, uploads, upload = kg_bolt, [], Edges.to
    create_towns(kg, people=24)
    weights = {"weights": str(data / "ultra" / "ultraquery.pth")}
    kg.model.import_("m", api.train(towns(people=6, towns=3), method="ultra", settings=weights).to_bytes())

    def spy(edges, device):
        uploads.append((edges.num_nodes, device.type))
        return upload(edges, device)

    def ask():
        assert kg.predict("p0", "CITIZEN_OF")
        assert kg.query("MATCH (:Person {name: 'p1'})-[:BORN_IN]->()-[:IN]->(c) RETURN c")

    monkeypatch.setattr(Edges, "to", spy)
    with simulated_gpu():
        ask()
        kg.cypher("MATCH (t:Town {name: 't0'}) CREATE (:Person {name: 'new'})-[:BORN_IN]->(t)")
        ask()
    assert [(nodes, device) for nodes, device in uploads if nodes >= 40] == [(40, "cuda"), (41, "cuda")]
