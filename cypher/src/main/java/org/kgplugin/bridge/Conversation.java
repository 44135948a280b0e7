package org.kgplugin.bridge;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.TerminationGuard;

/** One call or one job: the engine makes requests until it is done. */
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

    private volatile Requests requests;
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
            requests = new Requests(database, callers, host.feed(), this::sendChunk, this::startJob);
            ACTIVE.add(this);
            while (!"done".equals((request = connection.receive(codec)).get("op"))) {
                connection.send(codec, requests.reply(request));
            }
            if (ACTIVE.remove(this)) {
                Engine.release(connection);
            }
        } catch (IOException broken) {
            throw failure(aborted ? "The transaction was terminated." : lost(broken));
        } finally {
            if (ACTIVE.remove(this)) {
                connection.close();
            }
            if (requests != null) {
                requests.close();
            }
        }
        if (request.get("error") instanceof String error) {
            throw failure(error);
        }
        return (List<?>) request.get("rows");
    }

    private void sendChunk(ByteBuffer chunk) throws IOException {
        connection.send(codec, Map.of("chunk", chunk));
    }

    private void startJob(Object job) {
        var own = new Conversation(database, codec, null, null);
        daemon(() -> own.run(Map.of("op", "job", "job", job)), "kgplugin-job").start();
    }

    private RuntimeException failure(String message) {
        return requests != null && requests.fatal() != null ? requests.fatal() : new KgException(message);
    }

    private String lost(IOException cause) {
        return connection == null
                ? "Cannot reach the engine: " + cause
                : "[RetryableError] The engine stopped during the call, which changed nothing. Try again.";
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
        requests.terminate();
        Engine.cancel(host.settingsFile(), id);
    }

    private static Thread daemon(Runnable task, String name) {
        var thread = new Thread(task, name);
        thread.setDaemon(true);
        return thread;
    }
}
