"""Ways to keep Neo4j busy or blocked, and to see that it is."""

from contextlib import contextmanager

# Keeps Neo4j busy on the engine's behalf for as long as a test needs.
ENDLESS = "MATCH (a), (b), (c), (d), (e), (p) WHERE id(a) + id(b) + id(c) + id(d) + id(e) + id(p) < 0 RETURN p"


def running(kg, text):
    return kg.cypher(
        "SHOW TRANSACTIONS YIELD transactionId AS id, currentQuery AS query, status "
        "WHERE query CONTAINS $text AND NOT query CONTAINS 'SHOW TRANSACTIONS'",
        text=text,
    )


@contextmanager
def holding_locks(kg, match):
    with kg.database.driver.session() as session, session.begin_transaction() as transaction:
        transaction.run(f"{match} SET n.held = true").consume()
        yield transaction
        transaction.rollback()


def blocked_users(kg):
    """New relationships take their locks when they commit, and such a wait shows only as `Closing`."""
    rows = kg.cypher(
        "SHOW TRANSACTIONS YIELD username, status, elapsedTime "
        "WHERE status =~ 'Blocked.*|Closing' AND elapsedTime.milliseconds > 700 RETURN username"
    )
    return [row["username"] for row in rows]
