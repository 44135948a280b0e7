package org.kgplugin.bridge;

import static org.neo4j.graphdb.schema.ConstraintType.NODE_KEY;
import static org.neo4j.graphdb.schema.ConstraintType.UNIQUENESS;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Result;
import org.neo4j.graphdb.Transaction;
import org.neo4j.kernel.api.exceptions.Status;
import org.neo4j.procedure.TerminationGuard;

/**
 * One call or one job. Until the engine is done it asks for reads and writes, and this serves them as the caller: the
 * database that Neo4j injects into a procedure keeps the caller's privileges, even after the call has ended.
 */
final class Conversation {
    private static final Set<Conversation> ACTIVE = ConcurrentHashMap.newKeySet();

    static {
        Executors.newSingleThreadScheduledExecutor(task -> daemon(task, "kgplugin-watchdog"))
                .scheduleWithFixedDelay(() -> ACTIVE.forEach(Conversation::watch), 100, 100, TimeUnit.MILLISECONDS);
    }

    private final String id = UUID.randomUUID().toString();
    private final PluginExtension.Host host;
    private final GraphDatabaseService database;
    private final Codec codec;
    /** The procedure's transaction and its guard. A job has neither. */
    private final Transaction callers;
    private final TerminationGuard guard;

    private Transaction group;
    private volatile Transaction running;
    private volatile Connection connection;
    private volatile boolean aborted;

    Conversation(GraphDatabaseService database, Codec codec, Transaction callers, TerminationGuard guard) {
        this.host = PluginExtension.host(database.databaseName());
        this.database = database;
        this.codec = codec;
        this.callers = callers;
        this.guard = guard;
    }

    static void abortAll(PluginExtension.Host host) {
        ACTIVE.stream().filter(conversation -> conversation.host == host).forEach(Conversation::abort);
    }

    /** Holds the whole conversation and returns its rows. */
    List<?> run(Map<String, Object> opening) {
        var message = new HashMap<>(opening);
        message.put("id", id);
        message.put("database", database.databaseName());
        message.put("importFolder", host.importFolder() == null ? null : host.importFolder().toString());
        Map<?, ?> request;
        try {
            connection = Engine.open(host.settingsFile(), codec, message);
            ACTIVE.add(this);
            while (!"done".equals((request = connection.receive(codec)).get("op"))) {
                connection.send(codec, reply(request));
            }
            if (ACTIVE.remove(this)) {
                Engine.release(connection);
            }
        } catch (IOException broken) {
            throw new KgException(aborted ? "The transaction was terminated." : lost(broken));
        } finally {
            if (ACTIVE.remove(this)) {
                connection.close();
            }
            if (group != null) {
                group.close();
            }
        }
        if (request.get("error") instanceof String error) {
            throw new KgException(error);
        }
        return (List<?>) request.get("rows");
    }

    private String lost(IOException cause) {
        return connection == null
                ? "Cannot reach the engine: " + cause
                : "[RetryableError] The engine stopped during the call, which changed nothing. Try again.";
    }

    private Map<String, ?> reply(Map<?, ?> request) throws IOException {
        try {
            return Collections.singletonMap("result", serve(request));
        } catch (RuntimeException failure) {
            String code = "";
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                code = cause instanceof Status.HasStatus known ? known.status().code().serialize() : code;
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
                return open != null ? execute(open, request) : inFresh(true, fresh -> execute(fresh, request));
            case "topology":
                Ids.ChunkSink sink = chunk -> connection.send(codec, Map.of("chunk", chunk));
                return inFresh(false, fresh -> Ids.scan(fresh, (List<?>) request.get("types"), sink));
            case "constraints":
                return inFresh(false, Conversation::constraints);
            case "changes":
                return host.feed().since((List<?>) request.get("cursor"));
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
                var job = new Conversation(database, codec, null, null);
                daemon(() -> job.run(Map.of("op", "job", "job", request.get("job"))), "kgplugin-job").start();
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

    /** A blocked read does not notice that its transaction was terminated, so another thread must. */
    private void watch() {
        try {
            if (guard != null) {
                guard.check();
            }
        } catch (RuntimeException terminated) {
            abort();
        }
    }

    private void abort() {
        if (!ACTIVE.remove(this)) {
            return;
        }
        aborted = true;
        connection.close();
        Transaction inner = running;
        if (inner != null) {
            inner.terminate();
        }
        Engine.cancel(host.settingsFile(), id);
    }

    private static Thread daemon(Runnable task, String name) {
        var thread = new Thread(task, name);
        thread.setDaemon(true);
        return thread;
    }
}
