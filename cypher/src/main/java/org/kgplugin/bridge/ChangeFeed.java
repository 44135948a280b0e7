package org.kgplugin.bridge;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.neo4j.dbms.api.DatabaseManagementService;
import org.neo4j.graphdb.Entity;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.event.TransactionData;
import org.neo4j.io.pagecache.context.TransactionIdSnapshot;
import org.neo4j.kernel.api.KernelTransaction;
import org.neo4j.kernel.internal.GraphDatabaseAPI;
import org.neo4j.kernel.internal.event.InternalTransactionEventListener;
import org.neo4j.storageengine.api.TransactionIdStore;

/**
 * The ids that recent commits touched, in a ring. It listens only between a reader's first request and an overflow,
 * after which every reader must export again anyway.
 *
 * <p>So must they after a commit that the listener did not hear: one from another member of a cluster, or one that was
 * under way before the listener was. Only an internal listener also hears the commits of new names and of the schema,
 * which would otherwise pass for such.
 */
final class ChangeFeed extends InternalTransactionEventListener.Adapter<Object> {
    private static final int DEFAULT_CAPACITY = 1 << 17;
    private static final long LISTENER_NANOS = TimeUnit.SECONDS.toNanos(1);

    private final DatabaseManagementService service;
    private final GraphDatabaseService database;
    private final int capacity;
    private final KnownCommits known = new KnownCommits();
    private final AtomicInteger committing = new AtomicInteger();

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
    synchronized Map<String, Object> since(List<?> cursor) {
        boolean heardAll = epoch != null && hasHeard(applied());
        if (epoch == null) {
            subscribe();
        }
        if (!heardAll) {
            epoch = UUID.randomUUID().toString();
            known.addAll(applied());
        }
        return read(cursor);
    }

    /** The commits that a read would see now. A follower counts a commit as committed before it has applied it. */
    private TransactionIdSnapshot applied() {
        var resolver = ((GraphDatabaseAPI) database).getDependencyResolver();
        return resolver.resolveDependency(TransactionIdStore.class).getClosedTransactionSnapshot();
    }

    /** A local commit is applied a moment before its listeners are told. Giving up on it costs only an export. */
    private boolean hasHeard(TransactionIdSnapshot applied) {
        long deadline = System.nanoTime() + LISTENER_NANOS;
        try {
            while (!known.containsAll(applied) && committing.get() > 0 && deadline - System.nanoTime() > 0) {
                TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
            }
        } catch (InterruptedException stopping) {
            Thread.currentThread().interrupt();
        }
        return epoch != null && known.containsAll(applied);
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

    private void subscribe() {
        ring = new long[capacity];
        lastRead = written;
        service.registerTransactionEventListener(database.databaseName(), this);
    }

    synchronized void unsubscribe() {
        if (epoch != null) {
            epoch = null;
            service.unregisterTransactionEventListener(database.databaseName(), this);
        }
    }

    @Override
    public Object beforeCommit(TransactionData data, KernelTransaction transaction, GraphDatabaseService unused) {
        committing.incrementAndGet();
        return null;
    }

    @Override
    public synchronized void afterRollback(TransactionData data, Object state, GraphDatabaseService unused) {
        committing.decrementAndGet();
        notifyAll();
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
            count(data);
        } catch (RuntimeException overflowOrFault) {
            unsubscribe();
        } finally {
            committing.decrementAndGet();
            notifyAll();
        }
    }

    private void count(TransactionData data) {
        try {
            known.add(data.getTransactionId());
        } catch (IllegalStateException noId) {
            // Its changes cancelled out, so nothing was committed.
        }
        if (known.countAfterGap() > capacity) {
            throw new KgException("The change feed is full.");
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
