"""What tests of several layers share."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from kgplugin import paths
from kgplugin.store.database import quote


def wipe(kg):
    """Empty the database, and remove its models, projections and jobs."""
    kg.cypher("MATCH ()-[r]->() CALL (r) { DELETE r } IN TRANSACTIONS OF 50000 ROWS")
    kg.cypher("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 50000 ROWS")
    for row in kg.cypher("SHOW CONSTRAINTS YIELD name"):
        kg.cypher(f"DROP CONSTRAINT {quote(row['name'])}")
    for row in kg.cypher("SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP'"):
        kg.cypher(f"DROP INDEX {quote(row['name'])}")
    shutil.rmtree(paths.home() / "catalogs", ignore_errors=True)


def start_engine(token_file, *flags):
    """The process of a `kgplugin serve` on a free loopback port, and its address."""
    command = [sys.executable, "-m", "kgplugin", "serve", "--port", "0", "--token-file", token_file, *flags]
    log = token_file.with_name("serve.log")
    # Not a pipe, which would block the engine once it is full.
    with log.open("w") as file:
        process = subprocess.Popen(command, stderr=file)
    return process, eventually(lambda: re.search(r"Listening on (.+)\n", log.read_text()))[1]


def eventually(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        # It shows as a zombie once its first thread ends, while the others still hold its sockets.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    return True


def create_towns(kg, people=120, hidden_every=6):
    """People, towns and countries, where citizenship follows birthplace. Returns the citizenships left out."""
    kg.cypher(
        "UNWIND range(0, 3) AS c CREATE (country:Country {name: 'c' + c}) WITH country, c "
        "UNWIND range(c, 11, 4) AS t CREATE (town:Town {name: 't' + t})-[:IN]->(country) WITH country, town, t "
        "UNWIND range(t, $people - 1, 12) AS p CREATE (person:Person {name: 'p' + p})-[:BORN_IN]->(town) "
        "WITH * WHERE (p / 12 + p) % $every <> 0 CREATE (person)-[:CITIZEN_OF]->(country)",
        people=people,
        every=hidden_every,
    )
    return {(f"p{p}", f"c{p % 4}") for p in range(people) if (p // 12 + p) % hidden_every == 0}


def train(kg, name="m", method="complex", minutes=0.02, steps=100, **config):
    """By steps, so that a busy machine trains the same model. `minutes` only sizes it."""
    return kg.wait(kg.train(name, method=method, minutes=minutes, steps=steps, **config)[0]["jobId"])


_trained = {}


def towns_with_model(kg, method="rules"):
    """`create_towns` with a model `m`, which is trained only once for all tests."""
    hidden = create_towns(kg)
    if method in _trained:
        kg.model.import_("m", _trained[method])
    else:
        train(kg, method=method, minutes=0.15)
        _trained[method] = kg.model.export("m")[0]["bytes"]
    return hidden


def everything(kg):
    """The whole graph, less internal ids and the writers' lock, for comparing before with after."""
    nodes = kg.cypher("MATCH (n:!_KgLock) RETURN labels(n) AS labels, properties(n) AS properties")
    edges = kg.cypher(
        "MATCH (a)-[r]->(b) RETURN a.name AS a, b.name AS b, type(r) AS type, properties(r) AS properties"
    )
    return sorted(json.dumps(row, default=str, sort_keys=True) for row in [*nodes, *edges])
