package org.kgplugin.bridge;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.neo4j.dbms.api.DatabaseManagementService;
import org.neo4j.graphdb.Entity;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.event.TransactionData;
import org.neo4j.graphdb.event.TransactionEventListenerAdapter;

/**
 * The ids that recent commits touched, in a ring. It listens only between a reader's first request and an overflow,
 * after which every reader must export again anyway.
 */
final class ChangeFeed extends TransactionEventListenerAdapter<Object> {
    private static final int DEFAULT_CAPACITY = 1 << 17;
    private static final String COMMITTING =
            "SHOW TRANSACTIONS YIELD transactionId, status WHERE status = 'Closing' RETURN transactionId";

    private final DatabaseManagementService service;
    private final GraphDatabaseService database;
    private final int capacity;
    private final Object subscribing = new Object();
    /** Commits that were under way before the listener was. When one ends, every reader must export again. */
    private List<Object> unheard = List.of();

    private long[] ring;
    private String epoch;
    private long written;
    private long lastRead;

    ChangeFeed(DatabaseManagementService service, GraphDatabaseService database) {
        this(service, database, DEFAULT_CAPACITY);
    }

    ChangeFeed(DatabaseManagementService service, GraphDatabaseService database, int capacity) {
        this.service = service;
        this.database = database;
        this.capacity = capacity;
    }

    /** What was touched since the cursor, which is null or one that this method returned. */
    Map<String, Object> since(List<?> cursor) {
        synchronized (subscribing) {
            while (true) {
                if (subscribe()) {
                    unheard = committing();
                }
                boolean missedOne = !unheard.isEmpty() && unheard.retainAll(committing());
                synchronized (this) {
                    if (epoch != null) {
                        epoch = missedOne ? UUID.randomUUID().toString() : epoch;
                        return read(cursor);
                    }
                }
            }
        }
    }

    private Map<String, Object> read(List<?> cursor) {
        boolean complete = cursor != null && epoch.equals(cursor.get(0)) && written - (Long) cursor.get(1) <= capacity;
        var nodes = new ArrayList<Long>();
        var relationships = new ArrayList<Long>();
        for (long next = complete ? (Long) cursor.get(1) : written; next < written; next++) {
            long entry = ring[(int) (next % capacity)];
            (entry < 0 ? nodes : relationships).add(entry < 0 ? ~entry : entry);
        }
        lastRead = written;
        return Map.of(
                "cursor", List.of(epoch, written), "complete", complete, "nodes", nodes, "relationships", relationships);
    }

    private synchronized boolean subscribe() {
        if (epoch != null) {
            return false;
        }
        ring = new long[capacity];
        lastRead = written;
        epoch = UUID.randomUUID().toString();
        service.registerTransactionEventListener(database.databaseName(), this);
        return true;
    }

    synchronized void unsubscribe() {
        if (epoch != null) {
            epoch = null;
            service.unregisterTransactionEventListener(database.databaseName(), this);
        }
    }

    private List<Object> committing() {
        return database.executeTransactionally(
                COMMITTING, Map.of(), result -> new ArrayList<>(result.columnAs("transactionId").stream().toList()));
    }

    /** Runs after the commit, so nothing here can fail the user's transaction. */
    @Override
    public synchronized void afterCommit(TransactionData data, Object state, GraphDatabaseService unused) {
        try {
            data.createdNodes().forEach(this::touch);
            data.deletedNodes().forEach(this::touch);
            data.assignedLabels().forEach(entry -> touch(entry.node()));
            data.removedLabels().forEach(entry -> touch(entry.node()));
            data.assignedNodeProperties().forEach(entry -> touch(entry.entity()));
            data.removedNodeProperties().forEach(entry -> touch(entry.entity()));
            data.createdRelationships().forEach(this::touch);
            data.deletedRelationships().forEach(this::touch);
            data.assignedRelationshipProperties().forEach(entry -> touch(entry.entity()));
            data.removedRelationshipProperties().forEach(entry -> touch(entry.entity()));
        } catch (RuntimeException overflowOrFault) {
            unsubscribe();
        }
    }

    private void touch(Entity entity) {
        long entry = entity instanceof Node ? ~Ids.of(entity) : Ids.of(entity);
        if (written > lastRead && ring[(int) ((written - 1) % capacity)] == entry) {
            return;
        }
        if (written - lastRead >= capacity) {
            throw new KgException("The change feed is full.");
        }
        ring[(int) (written++ % capacity)] = entry;
    }
}
