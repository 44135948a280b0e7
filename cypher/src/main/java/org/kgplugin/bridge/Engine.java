package org.kgplugin.bridge;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.ConcurrentLinkedDeque;

/** Connections to the engine, wherever it runs. */
final class Engine {
    private static final int MOST_IDLE = 32;
    private static final Deque<Connection> IDLE = new ConcurrentLinkedDeque<>();

    private Engine() {}

    /** Sends a conversation's first message, and returns the connection once the engine has taken it up. */
    static Connection open(Path settingsFile, Codec codec, Map<String, ?> opening) throws IOException {
        for (Connection idle = IDLE.poll(); idle != null; idle = IDLE.poll()) {
            try {
                return exchange(idle, codec, opening);
            } catch (IOException stale) {
                // The engine behind it has gone, and never saw the message.
            }
        }
        Settings settings = Settings.read(settingsFile);
        boolean remote = settings.address() != null;
        String token = remote && settings.tokenFile() != null ? Files.readString(Path.of(settings.tokenFile())) : "";
        String version = String.valueOf(Engine.class.getPackage().getImplementationVersion());
        Map<String, String> greeting = Map.of("version", version, "token", token.strip());
        Connection fresh;
        try {
            fresh = exchange(remote ? RemoteEngine.connect(settings) : ChildEngine.connect(settings), codec, greeting);
        } catch (IOException dying) {
            // A killed child's socket accepts connections until its last thread has ended.
            if (remote) {
                throw dying;
            }
            fresh = exchange(ChildEngine.connect(settings), codec, greeting);
        }
        return exchange(fresh, codec, opening);
    }

    /** Stops the engine's work on a conversation whose connection was closed. */
    static void cancel(Path settingsFile, String conversation) {
        try {
            release(open(settingsFile, new Codec(), Map.of("op", "cancel", "id", conversation)));
        } catch (IOException | KgException gone) {
            // An engine that cannot be reached is doing no work.
        }
    }

    private static Connection exchange(Connection connection, Codec codec, Map<String, ?> message) throws IOException {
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
