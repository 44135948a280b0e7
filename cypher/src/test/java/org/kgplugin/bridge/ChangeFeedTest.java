package org.kgplugin.bridge;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.neo4j.configuration.GraphDatabaseSettings;
import org.neo4j.configuration.connectors.BoltConnector;
import org.neo4j.dbms.api.DatabaseManagementService;
import org.neo4j.dbms.api.DatabaseManagementServiceBuilder;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Label;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Relationship;
import org.neo4j.graphdb.RelationshipType;
import org.neo4j.graphdb.Transaction;
import org.neo4j.graphdb.event.TransactionData;
import org.neo4j.graphdb.event.TransactionEventListenerAdapter;
import org.neo4j.io.pagecache.context.TransactionIdSnapshot;

/** The change feed, with a small ring, on an embedded Neo4j. */
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class ChangeFeedTest {
    private static final int CAPACITY = 256;
    private static final Label LABEL = Label.label("L");
    private static final RelationshipType TYPE = RelationshipType.withName("T");
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    private static DatabaseManagementService service;
    private static GraphDatabaseService database;

    private final ChangeFeed feed = new ChangeFeed(service, database, CAPACITY);

    private record Changes(List<?> cursor, boolean complete, List<?> nodes, List<?> relationships) {}

    @BeforeAll
    static void start(@TempDir Path home) {
        service = new DatabaseManagementServiceBuilder(home)
                .setConfig(GraphDatabaseSettings.udc_enabled, false)
                .setConfig(BoltConnector.enabled, false)
                .setConfig(GraphDatabaseSettings.preallocate_logical_logs, false)
                .setConfig(GraphDatabaseSettings.pagecache_memory, 16L << 20)
                .build();
        database = service.database(GraphDatabaseSettings.DEFAULT_DATABASE_NAME);
    }

    @AfterAll
    static void stop() {
        THREADS.shutdownNow();
        service.shutdown();
    }

    @AfterEach
    void unsubscribe() {
        feed.unsubscribe();
    }

    @Test
    void aNewReaderMustExportAndThenGetsEachChangeOnce() {
        createNodes(1);
        Changes first = since(null);
        assertMustExport(first);
        List<Long> created = createNodes(3);
        Changes second = since(first);
        assertNodes(created, second);
        assertNodes(List.of(), since(second));
    }

    @Test
    void readersKeepTheirOwnCursors() {
        Changes slow = since(null);
        List<Long> early = createNodes(2);
        Changes quick = since(slow);
        List<Long> late = createNodes(2);
        assertNodes(late, since(quick));
        assertNodes(Stream.concat(early.stream(), late.stream()).toList(), since(slow));
    }

    @Test
    void aCursorFromBeforeARestartIsIncomplete() {
        var before = new ChangeFeed(service, database, CAPACITY);
        Changes old = changes(before.since(null));
        before.unsubscribe();
        since(null);
        assertMustExport(since(old));
    }

    @Test
    void everyKindOfChangeIsReported() {
        long node = createNodes(1).get(0);
        Changes read = since(null);
        long relationship = commit(tx -> Ids.of(node(tx, node).createRelationshipTo(node(tx, node), TYPE)));
        assertEquals(List.of(relationship), since(read).relationships());

        assertTouches(List.of(node), List.of(), tx -> node(tx, node).addLabel(LABEL));
        assertTouches(List.of(node), List.of(), tx -> node(tx, node).removeLabel(LABEL));
        assertTouches(List.of(node), List.of(), tx -> node(tx, node).setProperty("p", 1));
        assertTouches(List.of(node), List.of(), tx -> node(tx, node).removeProperty("p"));
        assertTouches(List.of(), List.of(relationship), tx -> relationship(tx, relationship).setProperty("p", 1));
        assertTouches(List.of(), List.of(relationship), tx -> relationship(tx, relationship).removeProperty("p"));
        assertTouches(List.of(), List.of(relationship), tx -> relationship(tx, relationship).delete());
        assertTouches(List.of(node), List.of(), tx -> node(tx, node).delete());
    }

    @Test
    void aRollbackIsNotReported() {
        Changes read = since(null);
        try (Transaction transaction = database.beginTx()) {
            transaction.createNode();
            transaction.rollback();
        }
        assertNodes(List.of(), since(read));
    }

    @Test
    void repeatedChangesToOneNodeTakeOneSlot() {
        long node = createNodes(1).get(0);
        assertTouches(List.of(node), List.of(), tx -> {
            for (int key = 0; key <= CAPACITY; key++) {
                node(tx, node).setProperty("p" + key, key);
            }
        });
    }

    @Test
    void aFullRingWrapsAroundWithoutLoss() {
        Changes read = since(null);
        for (int count : new int[] {CAPACITY - 3, CAPACITY, CAPACITY}) {
            List<Long> created = createNodes(count);
            read = since(read);
            assertNodes(created, read);
        }
    }

    @Test
    void anOverflowKeepsTheCommitAndForcesOneExport() {
        Changes read = since(null);
        List<Long> created = createNodes(CAPACITY + 1);
        assertEquals(created, commit(tx -> created.stream().map(id -> Ids.of(node(tx, id))).toList()));
        Changes overflowed = since(read);
        assertMustExport(overflowed);
        assertMustExport(since(read));
        assertNodes(createNodes(1), since(overflowed));
    }

    @Test
    void onlyAReaderThatWasLappedMustExport() {
        Changes slow = since(null);
        List<Long> created = createNodes(CAPACITY);
        Changes quick = since(slow);
        assertNodes(created, since(slow));
        assertNodes(createNodes(1), since(quick));
        assertMustExport(since(slow));
    }

    @Test
    void aTransactionThatWasOpenBeforeTheFirstReadIsReported() {
        try (Transaction transaction = database.beginTx()) {
            long node = Ids.of(transaction.createNode());
            Changes read = since(null);
            transaction.commit();
            assertNodes(List.of(node), since(read));
        }
    }

    @Test
    void aCommitInFlightBeforeTheFirstReadForcesOneExportWhenItEnds() {
        try (var commit = new PausedCommit()) {
            Changes during = since(since(null));
            assertNodes(List.of(), during);
            commit.finish();
            Changes after = since(during);
            assertMustExport(after);
            assertNodes(createNodes(1), since(after));
        }
    }

    @Test
    void aCommitInFlightAfterTheFirstReadIsReportedWhenItEnds() {
        Changes read = since(null);
        try (var commit = new PausedCommit()) {
            Changes during = since(read);
            assertNodes(List.of(), during);
            assertNodes(commit.finish(), since(during));
        }
    }

    @Test
    void aCommitFromAnotherMemberForcesOneExport() {
        Changes read = since(null);
        commitUnheard();
        Changes after = since(read);
        assertMustExport(after);
        assertMustExport(since(read));
        assertNodes(createNodes(1), since(after));
    }

    @Test
    void localCommitsDoNotHideOneFromAnotherMember() {
        Changes read = since(null);
        createNodes(1);
        commitUnheard();
        createNodes(1);
        try (var commit = new PausedCommit()) {
            Changes after = since(read);
            assertMustExport(after);
            assertNodes(commit.finish(), since(after));
        }
    }

    @Test
    void newNamesSchemaAndEmptyCommitsForceNoExport() {
        Changes read = since(null);
        database.executeTransactionally("CREATE CONSTRAINT FOR (n:Fresh) REQUIRE n.unseen IS UNIQUE");
        database.executeTransactionally("CREATE (n:Brief {gone: 1}) DELETE n");
        assertNodes(commit(tx -> List.of(Ids.of(tx.createNode(Label.label("New"))))), since(read));
    }

    @Test
    void commitsMayEndInAnyOrder() {
        var known = new KnownCommits();
        known.addAll(new TransactionIdSnapshot(4, 7, new long[] {5, 6}));
        known.add(6);
        assertTrue(known.containsAll(new TransactionIdSnapshot(4, 7, new long[] {5})));
        assertFalse(known.containsAll(new TransactionIdSnapshot(4, 8, new long[] {5})));
        assertFalse(known.containsAll(new TransactionIdSnapshot(7)));
        known.add(5);
        assertTrue(known.containsAll(new TransactionIdSnapshot(7)));
        assertEquals(0, known.countAfterGap());
    }

    @Test
    void concurrentWritersLoseAndRepeatNothing() {
        Changes read = since(null);
        // Together they just fill the ring, so it cannot overflow however late the reader is.
        var writers = Stream.generate(() -> CompletableFuture.supplyAsync(
                        () -> Stream.generate(() -> createNodes(2)).limit(CAPACITY / 8).flatMap(List::stream).toList(),
                        THREADS))
                .limit(4)
                .toList();
        var heard = new ArrayList<Object>();
        boolean done;
        do {
            done = writers.stream().allMatch(CompletableFuture::isDone);
            read = since(read);
            assertTrue(read.complete());
            heard.addAll(read.nodes());
        } while (!done);
        assertSameIds(writers.stream().flatMap(writer -> writer.join().stream()).toList(), heard);
    }

    /** Creates a node, and stops in its commit after Neo4j has chosen which listeners to tell. */
    private static final class PausedCommit extends TransactionEventListenerAdapter<Object> implements AutoCloseable {
        private final CompletableFuture<Void> paused = new CompletableFuture<>();
        private final CompletableFuture<Void> resumed = new CompletableFuture<>();
        private final CompletableFuture<List<Long>> created;

        PausedCommit() {
            service.registerTransactionEventListener(database.databaseName(), this);
            created = CompletableFuture.supplyAsync(() -> createNodes(1), THREADS);
            paused.join();
        }

        @Override
        public Object beforeCommit(TransactionData data, Transaction transaction, GraphDatabaseService unused) {
            paused.complete(null);
            return resumed.join();
        }

        List<Long> finish() {
            resumed.complete(null);
            return created.join();
        }

        @Override
        public void close() {
            finish();
            service.unregisterTransactionEventListener(database.databaseName(), this);
        }
    }

    /** As on a follower, which applies the leader's commits and tells no listener. */
    private void commitUnheard() {
        service.unregisterTransactionEventListener(database.databaseName(), feed);
        createNodes(1);
        service.registerTransactionEventListener(database.databaseName(), feed);
    }

    private Changes since(Changes last) {
        return changes(feed.since(last == null ? null : last.cursor()));
    }

    private static Changes changes(Map<String, Object> reply) {
        return new Changes(
                (List<?>) reply.get("cursor"),
                (Boolean) reply.get("complete"),
                (List<?>) reply.get("nodes"),
                (List<?>) reply.get("relationships"));
    }

    private void assertTouches(List<Long> nodes, List<Long> relationships, Consumer<Transaction> change) {
        Changes before = since(null);
        commit(transaction -> {
            change.accept(transaction);
            return null;
        });
        Changes after = since(before);
        assertNodes(nodes, after);
        assertSameIds(relationships, after.relationships());
    }

    private static void assertMustExport(Changes changes) {
        assertFalse(changes.complete());
        assertEquals(List.of(), changes.nodes());
    }

    private static void assertNodes(List<Long> expected, Changes changes) {
        assertTrue(changes.complete());
        assertSameIds(expected, changes.nodes());
    }

    private static void assertSameIds(List<Long> expected, List<?> actual) {
        assertEquals(expected.stream().sorted().toList(), actual.stream().sorted().toList());
    }

    private static <T> T commit(Function<Transaction, T> work) {
        try (Transaction transaction = database.beginTx()) {
            T result = work.apply(transaction);
            transaction.commit();
            return result;
        }
    }

    private static List<Long> createNodes(int count) {
        return commit(tx -> Stream.generate(() -> Ids.of(tx.createNode())).limit(count).toList());
    }

    private static Node node(Transaction transaction, long id) {
        return (Node) Ids.find(transaction, new Codec.Ref(true, id));
    }

    private static Relationship relationship(Transaction transaction, long id) {
        return (Relationship) Ids.find(transaction, new Codec.Ref(false, id));
    }
}
