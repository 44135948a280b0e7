package org.kgplugin.bridge;

import static org.neo4j.graphdb.schema.ConstraintType.NODE_KEY;
import static org.neo4j.graphdb.schema.ConstraintType.UNIQUENESS;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Result;
import org.neo4j.graphdb.Transaction;
import org.neo4j.kernel.api.exceptions.Status;
import org.neo4j.kernel.api.txstate.TxStateHolder;
import org.neo4j.kernel.impl.coreapi.InternalTransaction;

/**
 * Serves the engine's reads and writes as the caller: the database that Neo4j injects into a procedure keeps the
 * caller's privileges, even after the call has ended.
 */
final class Requests {
    private final GraphDatabaseService database;
    private final Transaction callers;
    private final ChangeFeed feed;
    private final Ids.ChunkSink sink;
    private final Consumer<Object> startJob;

    private Transaction group;
    private RuntimeException fatal;
    private volatile Transaction running;

    Requests(
            GraphDatabaseService database,
            Transaction callers,
            ChangeFeed feed,
            Ids.ChunkSink sink,
            Consumer<Object> startJob) {
        this.database = database;
        this.callers = callers;
        this.feed = feed;
        this.sink = sink;
        this.startJob = startJob;
    }

    /** The failure that ended the caller's transaction, if any. It is Neo4j's own, so drivers know whether to retry. */
    RuntimeException fatal() {
        return fatal;
    }

    /** From any thread. */
    void terminate() {
        Transaction inner = running;
        if (inner != null) {
            inner.terminate();
        }
    }

    /** Rolls back what a job left open. */
    void close() {
        if (group != null) {
            group.close();
        }
    }

    Map<String, ?> reply(Map<?, ?> request) throws IOException {
        try {
            return Collections.singletonMap("result", serve(request));
        } catch (RuntimeException failure) {
            String code = "";
            RuntimeException coded = failure;
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                if (cause instanceof Status.HasStatus known) {
                    code = known.status().code().serialize();
                    coded = cause instanceof RuntimeException unchecked ? unchecked : coded;
                }
            }
            if (fatal == null && callers != null && "write".equals(request.get("op"))) {
                fatal = coded;
            }
            return Map.of("error", String.valueOf(failure.getMessage()), "code", code);
        }
    }

    private Object serve(Map<?, ?> request) throws IOException {
        Transaction open = callers != null ? callers : group;
        switch ((String) request.get("op")) {
            case "read":
                return inFresh(false, fresh -> execute(fresh, request));
            case "write":
                return execute(open, request);
            case "writeApart":
                return inFresh(true, fresh -> execute(fresh, request));
            case "topology":
                return inFresh(false, fresh -> Ids.scan(fresh, (List<?>) request.get("types"), sink));
            case "constraints":
                return inFresh(false, Requests::constraints);
            case "users":
                return new Accounts(database).users();
            case "hasWritten":
                return callers instanceof InternalTransaction internal
                        && internal.kernelTransaction() instanceof TxStateHolder state
                        && state.hasTxStateWithChanges();
            case "changes":
                return feed.since((List<?>) request.get("cursor"));
            case "begin":
                running = group = database.beginTx();
                return null;
            case "end":
                try (Transaction ending = group) {
                    group = null;
                    if ((Boolean) request.get("commit")) {
                        ending.commit();
                    }
                }
                return null;
            case "job":
                startJob.accept(request.get("job"));
                return null;
            default:
                throw new KgException("Unknown request " + request.get("op"));
        }
    }

    private interface Work {
        Object run(Transaction transaction) throws IOException;
    }

    private Object inFresh(boolean commit, Work work) throws IOException {
        try (Transaction fresh = database.beginTx()) {
            running = fresh;
            Object result = work.run(fresh);
            if (commit) {
                fresh.commit();
            }
            return result;
        } finally {
            running = group;
        }
    }

    @SuppressWarnings("unchecked")
    private static Object execute(Transaction transaction, Map<?, ?> request) {
        var parameters = (Map<String, Object>) request.get("parameters");
        try (Result result = transaction.execute((String) request.get("query"), parameters)) {
            List<Object> rows = new ArrayList<>();
            result.forEachRemaining(rows::add);
            return rows;
        }
    }

    /** SHOW CONSTRAINTS is not allowed inside a procedure that only reads. */
    private static Object constraints(Transaction transaction) {
        List<Object> rows = new ArrayList<>();
        for (var constraint : transaction.schema().getConstraints()) {
            if (constraint.isConstraintType(UNIQUENESS) || constraint.isConstraintType(NODE_KEY)) {
                List<String> properties = new ArrayList<>();
                constraint.getPropertyKeys().forEach(properties::add);
                rows.add(Map.of("label", constraint.getLabel().name(), "properties", properties));
            }
        }
        return rows;
    }
}
