"""What tests of several layers share."""

import shutil
import time

from kgplugin.store.database import quote


def wipe(kg):
    """Empty the database, and remove its models, projections and jobs."""
    kg.cypher("MATCH ()-[r]->() CALL (r) { DELETE r } IN TRANSACTIONS OF 50000 ROWS")
    kg.cypher("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 50000 ROWS")
    for row in kg.cypher("SHOW CONSTRAINTS YIELD name"):
        kg.cypher(f"DROP CONSTRAINT {quote(row['name'])}")
    for row in kg.cypher("SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP'"):
        kg.cypher(f"DROP INDEX {quote(row['name'])}")
    shutil.rmtree(kg.server.home / "catalogs", ignore_errors=True)


def eventually(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
