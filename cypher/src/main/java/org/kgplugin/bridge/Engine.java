package org.kgplugin.bridge;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;

/** Connections to the engine, wherever it runs. */
final class Engine {
    private static final int MOST_IDLE = 32;
    private static final int CANCEL_SECONDS = 60;
    private static final Deque<Connection> IDLE = new ConcurrentLinkedDeque<>();

    private Engine() {}

    /**
     * Sends a conversation's first message, and returns the connection once the engine has taken it up. When `aborted`
     * completes, now or later, the connection is closed and all waiting ends.
     */
    static Connection open(Path settingsFile, Codec codec, Map<String, ?> opening, CompletableFuture<?> aborted)
            throws IOException {
        return open(settingsFile, codec, opening, aborted, true);
    }

    /** Stops the engine's work on a conversation whose connection was closed. It returns at once. */
    static CompletableFuture<Void> cancel(Path settingsFile, String conversation) {
        var late = new CompletableFuture<Void>().completeOnTimeout(null, CANCEL_SECONDS, TimeUnit.SECONDS);
        Runnable cancelling = () -> {
            try {
                open(settingsFile, new Codec(), Map.of("op", "cancel", "id", conversation), late, false);
            } catch (IOException | KgException gone) {
                // An engine that cannot be reached is doing no work.
            } finally {
                late.complete(null);
            }
        };
        Daemons.of("kgplugin-cancel", cancelling).start();
        return late;
    }

    private static Connection open(
            Path settingsFile, Codec codec, Map<String, ?> opening, CompletableFuture<?> aborted, boolean mayStart)
            throws IOException {
        for (Connection idle = IDLE.poll(); idle != null; idle = IDLE.poll()) {
            try {
                return exchange(idle, codec, opening, aborted);
            } catch (IOException stale) {
                // Unless it was closed here, the engine behind it has gone, and never saw the message.
                if (aborted.isDone()) {
                    throw stale;
                }
            }
        }
        Settings settings = Settings.read(settingsFile);
        boolean remote = settings.address() != null;
        String token = remote && settings.tokenFile() != null ? Files.readString(Path.of(settings.tokenFile())) : "";
        String version = String.valueOf(Engine.class.getPackage().getImplementationVersion());
        Map<String, String> greeting = Map.of("version", version, "token", token.strip());
        Connection fresh;
        try {
            fresh = exchange(connect(settings, aborted, mayStart), codec, greeting, aborted);
        } catch (IOException dying) {
            // A killed child's socket accepts connections until its last thread has ended.
            if (remote || aborted.isDone()) {
                throw dying;
            }
            fresh = exchange(connect(settings, aborted, mayStart), codec, greeting, aborted);
        }
        return exchange(fresh, codec, opening, aborted);
    }

    /** In a thread of its own, since there is no socket yet whose closing would end the wait. */
    private static Connection connect(Settings settings, CompletableFuture<?> aborted, boolean mayStart)
            throws IOException {
        var connected = new CompletableFuture<Connection>();
        Runnable connecting = () -> {
            try {
                Connection connection = settings.address() != null
                        ? RemoteEngine.connect(settings)
                        : mayStart ? ChildEngine.connect(settings) : ChildEngine.connectIfRunning();
                if (!connected.complete(connection)) {
                    connection.close();
                }
            } catch (IOException | RuntimeException failure) {
                connected.completeExceptionally(failure);
            }
        };
        Daemons.of("kgplugin-connect", connecting).start();
        aborted.thenRun(() -> connected.completeExceptionally(new IOException("The call was aborted.")));
        try {
            return connected.join();
        } catch (CompletionException failed) {
            if (failed.getCause() instanceof IOException broken) {
                throw broken;
            }
            throw (RuntimeException) failed.getCause();
        }
    }

    private static Connection exchange(
            Connection connection, Codec codec, Map<String, ?> message, CompletableFuture<?> aborted)
            throws IOException {
        aborted.thenRun(connection::close);
        try {
            connection.send(codec, message);
            if (connection.receive(codec).get("refused") instanceof String reason) {
                throw new KgException(reason);
            }
            return connection;
        } catch (IOException | RuntimeException failure) {
            connection.close();
            throw failure;
        }
    }

    static void release(Connection connection) {
        if (IDLE.size() < MOST_IDLE) {
            IDLE.push(connection);
        } else {
            connection.close();
        }
    }

    static void stop() {
        for (Connection idle = IDLE.poll(); idle != null; idle = IDLE.poll()) {
            idle.close();
        }
        ChildEngine.stop();
    }
}
