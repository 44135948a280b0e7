"""Whatever happens to the engine, the database stays whole and the next call works."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import neo4j
import pytest

import kgplugin
from kgplugin.client.values import readable
from kgplugin.errors import InputError, KgError, RetryableError
from tests.engine.support import ENDLESS, blocked_users, holding_locks, running
from tests.support import create_towns, eventually, everything, towns_with_model, train

child_only = pytest.mark.parametrize("engine", ["child"], indirect=True)
CITIZENS = "MATCH (p:Person)-[:BORN_IN]->()-[:IN]->({name: $country}) RETURN p"


def test_terminating_a_transaction_stops_its_work(engine, kg):
    create_towns(kg)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(kg.graph.project, "slow", cypher=ENDLESS)
        eventually(lambda: running(kg, "id(e) + id(p)"))
        [caller] = running(kg, "CALL kg.graph.project")
        kg.cypher("TERMINATE TRANSACTION $id", id=caller["id"])
        with pytest.raises(KgError, match="terminated"):
            call.result(timeout=10)
    eventually(lambda: not running(kg, "id(e) + id(p)") and kg.status()[0]["callsRunning"] == 1, seconds=10)
    assert kg.graph.list() == []


@child_only
def test_terminating_a_wait_frees_the_engine_and_keeps_the_job(engine, kg):
    create_towns(kg)
    job = kg.train("m", method="complex", steps=10**8)[0]["jobId"]
    with ThreadPoolExecutor() as pool:
        call = pool.submit(kg.job.wait, job)
        kg.cypher("TERMINATE TRANSACTION $id", id=eventually(lambda: running(kg, "kg.job.wait"))[0]["id"])
        assert "terminated" in str(call.exception(timeout=10))
    eventually(lambda: kg.status()[0]["callsRunning"] == 1, seconds=10)
    assert kg.job.list()[0]["status"] == "running"
    kg.job.cancel(job)
    assert kg.job.wait(job)[0]["status"] == "cancelled"


def test_sixteen_clients_get_right_answers(engine, kg):
    towns_with_model(kg, "complex")

    def mix(seed, seconds):
        rng, deadline, calls = random.Random(seed), time.monotonic() + seconds, 0
        while time.monotonic() < deadline or calls < 3:
            calls += 1
            try:
                if rng.random() < 0.15:
                    kg.complete.write(top_k=1, types=["CITIZEN_OF"])
                elif rng.random() < 0.3:
                    name = f"{seed} {calls}"
                    kg.cypher("MATCH (t {name: 't0'}) CREATE (:Guest {name: $name})-[:BORN_IN]->(t)", name=name)
                    found = kg.query("MATCH ({name: $name})-[:BORN_IN]->(t) RETURN t", params={"name": name})
                    assert [row["node"]["name"] for row in found if row["known"]] == ["t0"]
                    kg.cypher("MATCH (n:Guest {name: $name}) DETACH DELETE n", name=name)
                else:
                    country = rng.randrange(4)
                    found = kg.query(CITIZENS, params={"country": f"c{country}"})
                    known = {row["node"]["name"] for row in found if row["known"]}
                    assert known == {f"p{person}" for person in range(country, 120, 4)}
            except RetryableError:
                # Neo4j found and broke a lock cycle with one of this test's own writes.
                continue

    memory = []
    with ThreadPoolExecutor(16) as pool:
        for turn in range(2):
            list(pool.map(mix, range(16 * turn, 16 * turn + 16), [2] * 16, timeout=120))
            memory.append(kg.status()[0]["memoryBytes"])
    assert memory[1] - memory[0] < 60 * 2**20
    twice = "MATCH (a)-[p:PREDICTED]->(b) WITH a, b, count(*) AS n WHERE n > 1 RETURN a"
    assert kg.cypher(twice) == []


def test_a_read_transaction_cannot_write(engine, kg):
    for call in "kg.complete.write({})", "kg.undo('run')", "kg.load('x.tsv')":
        with pytest.raises(KgError, match=r"(?i)not allowed"):
            kg.database.run(f"CALL {call}", writes=False)


@child_only
def test_a_job_outlives_its_call_and_acts_as_its_submitter(engine, kg, server):
    create_towns(kg)
    kg.cypher("CREATE OR REPLACE USER analyst SET PASSWORD 'not-a-secret' CHANGE NOT REQUIRED")
    with kgplugin.connect(server.start().uri, "analyst", "not-a-secret") as analyst:
        train(analyst)
        with holding_locks(kg, "MATCH (n:Person {name: 'p119'})"):
            with kgplugin.connect(server.start().uri, "analyst", "not-a-secret") as gone:
                job = gone.complete.write(top_k=1, background=True)[0]["jobId"]
            assert eventually(lambda: blocked_users(kg)) == ["analyst"]
        assert (
            analyst.wait(job)["relationshipsWritten"] == kg.cypher("RETURN COUNT { ()-[:PREDICTED]->() } AS n")[0]["n"]
        )
        analyst.graph.project("mine")
    assert (kg.model.list(), kg.job.list(), kg.graph.list()) == ([], [], [])
    with pytest.raises(InputError, match="Unknown job"):
        kg.job.cancel(job)
    kg.cypher("DROP USER analyst")


@child_only
def test_a_wait_never_waits_on_its_own_locks(engine, kg):
    towns_with_model(kg, "complex")
    with pytest.raises(neo4j.exceptions.Neo4jError, match="Commit first"):  # noqa: SIM117
        with holding_locks(kg, "MATCH (n:Person)") as transaction:
            job = transaction.run("CALL kg.complete.write({topK: 1, background: true})").single()["jobId"]
            transaction.run("CALL kg.job.wait($job)", job=job).consume()
    assert kg.wait(job)["relationshipsWritten"] > 0


# Last, so that the tests above share an engine that has imported torch.
def test_killing_the_engine_leaves_nothing_half_done(engine, kg):
    towns_with_model(kg, "complex")
    kg.complete.write(top_k=1)
    before, answers, process = everything(kg), readable(kg.predict("p0", "CITIZEN_OF")), engine.process()
    with ThreadPoolExecutor() as pool:
        with holding_locks(kg, "MATCH ({name: 'p119'})-[n:PREDICTED]->()"):
            writing = pool.submit(kg.complete.write, top_k=2)
            eventually(lambda: blocked_users(kg))
            job = kg.train("m", method="complex", steps=10**8)[0]["jobId"]
            waiting = pool.submit(kg.job.wait, job)
            eventually(lambda: kg.status()[0]["callsRunning"] == 3)
            reading = pool.submit(kg.graph.project, "slow", cypher=ENDLESS)
            [read] = eventually(lambda: running(kg, "id(e) + id(p)"))
            engine.kill(process)
            kg.cypher("TERMINATE TRANSACTION $id", id=read["id"])  # The jar notices the loss when it replies.
        for call in waiting, writing, reading:
            with pytest.raises(RetryableError, match="engine stopped"):
                call.result()
    engine.recover()
    assert everything(kg) == before
    assert {row["jobId"]: row["status"] for row in kg.job.list()}[job] == "failed"
    assert readable(kg.predict("p0", "CITIZEN_OF")) == answers
    assert kg.complete.write(top_k=2)[0]["relationshipsWritten"] > 0

    process = engine.process()
    with holding_locks(kg, "MATCH (n:Person {name: 'p119'})"):
        kg.complete.write(top_k=3, background=True)
        eventually(lambda: blocked_users(kg))
        engine.kill(process)
    engine.recover()
    cut_off, finished, _ = kg.run.list()
    assert (cut_off["status"], finished["status"]) == ("unfinished", "finished")
    kg.undo(cut_off["run"])
    kg.undo(finished["run"])
    assert everything(kg) == before
