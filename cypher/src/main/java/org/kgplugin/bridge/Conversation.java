package org.kgplugin.bridge;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.Transaction;
import org.neo4j.procedure.TerminationGuard;

/** One call or one job: the engine makes requests until it is done. */
final class Conversation {
    private static final int SHUTDOWN_SECONDS = 2;
    private static final Set<Conversation> ACTIVE = ConcurrentHashMap.newKeySet();

    static {
        Executors.newSingleThreadScheduledExecutor(task -> Daemons.of("kgplugin-watchdog", task))
                .scheduleWithFixedDelay(() -> ACTIVE.forEach(Conversation::watch), 100, 100, TimeUnit.MILLISECONDS);
    }

    private final String id = UUID.randomUUID().toString();
    private final PluginExtension.Host host;
    private final GraphDatabaseService database;
    private final Codec codec;
    /** The procedure's transaction and its guard. A job has neither. */
    private final Transaction callers;
    private final TerminationGuard guard;

    private final CompletableFuture<Void> aborted = new CompletableFuture<>();
    private volatile Requests requests;
    private volatile Connection connection;

    Conversation(GraphDatabaseService database, Codec codec, Transaction callers, TerminationGuard guard) {
        this.host = PluginExtension.host(database.databaseName());
        this.database = database;
        this.codec = codec;
        this.callers = callers;
        this.guard = guard;
    }

    static void abortAll(PluginExtension.Host host) {
        var cancels = ACTIVE.stream().filter(conversation -> conversation.host == host).map(Conversation::abort);
        CompletableFuture.allOf(cancels.toArray(CompletableFuture<?>[]::new))
                .completeOnTimeout(null, SHUTDOWN_SECONDS, TimeUnit.SECONDS)
                .join();
    }

    /** Holds the whole conversation and returns its rows. */
    List<?> run(Map<String, Object> opening) {
        open(opening);
        return converse();
    }

    private void open(Map<String, Object> opening) {
        var message = new HashMap<>(opening);
        message.put("id", id);
        message.put("database", database.databaseName());
        message.put("importFolder", host.importFolder() == null ? null : host.importFolder().toString());
        requests = new Requests(database, callers, host.feed(), this::sendChunk, this::startJob);
        ACTIVE.add(this);
        try {
            connection = Engine.open(host.settingsFile(), codec, message, aborted);
        } catch (IOException broken) {
            throw lost("Cannot reach the engine: " + broken);
        } finally {
            if (connection == null) {
                ACTIVE.remove(this);
            }
        }
    }

    private List<?> converse() {
        Map<?, ?> request;
        try {
            while (!"done".equals((request = connection.receive(codec)).get("op"))) {
                connection.send(codec, requests.reply(request));
            }
            if (ACTIVE.remove(this)) {
                Engine.release(connection);
            }
        } catch (IOException broken) {
            throw lost("[RetryableError] The engine stopped during the call, which changed nothing. Try again.");
        } finally {
            if (ACTIVE.remove(this)) {
                connection.close();
            }
            requests.close();
        }
        if (request.get("error") instanceof String error) {
            throw failure(error);
        }
        return (List<?>) request.get("rows");
    }

    private void sendChunk(ByteBuffer chunk) throws IOException {
        connection.send(codec, Map.of("chunk", chunk));
    }

    /** Returns once the engine has taken the job up, so that the call learns of a failure. */
    private void startJob(Object job) {
        var own = new Conversation(database, codec, null, null);
        // An aborted call never returns its job's id.
        aborted.thenRun(own::abort);
        own.open(Map.of("op", "job", "job", job));
        Daemons.of("kgplugin-job", own::converse).start();
    }

    private RuntimeException failure(String message) {
        return requests.fatal() != null ? requests.fatal() : new KgException(message);
    }

    private RuntimeException lost(String message) {
        return failure(aborted.isDone() ? "The transaction was terminated." : message);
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

    /** It never waits for the engine, since one thread watches all calls. The result completes when that has heard. */
    private CompletableFuture<Void> abort() {
        if (!ACTIVE.remove(this)) {
            return CompletableFuture.completedFuture(null);
        }
        aborted.complete(null);
        requests.terminate();
        return Engine.cancel(host.settingsFile(), id);
    }
}
