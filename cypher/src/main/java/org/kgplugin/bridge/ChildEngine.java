package org.kgplugin.bridge;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** The engine as a child process. It exits when its standard input closes, so it cannot outlive the JVM. */
final class ChildEngine {
    private static final int START_SECONDS = 300;
    private static final int STOP_SECONDS = 3;

    private static volatile Process process;
    private static volatile String socket;

    private ChildEngine() {}

    static synchronized Connection connect(Settings settings) throws IOException {
        if (process != null) {
            try {
                return connectIfRunning();
            } catch (IOException dead) {
                stop();
            }
        }
        start(settings);
        return connectIfRunning();
    }

    /** Not synchronized, because an engine that hangs as it starts must be stopped too. */
    static void stop() {
        Process stopping = process;
        process = null;
        socket = null;
        if (stopping != null) {
            // This also closes its standard input.
            stopping.destroy();
            stopping.onExit().completeOnTimeout(stopping, STOP_SECONDS, TimeUnit.SECONDS).join().destroyForcibly();
        }
    }

    static Connection connectIfRunning() throws IOException {
        String path = socket;
        if (path == null) {
            throw new IOException("The engine is not running.");
        }
        SocketChannel channel = SocketChannel.open(UnixDomainSocketAddress.of(path));
        return new Connection(Channels.newInputStream(channel), Channels.newOutputStream(channel), channel);
    }

    private static void start(Settings settings) throws IOException {
        if (settings.python() == null || settings.home() == null) {
            throw new KgException("Set engine.python and engine.home, or engine.address, in " + settings.file() + ".");
        }
        Path home = Files.createDirectories(Path.of(settings.home()));
        Path log = home.resolve("engine.log");
        var command = new ProcessBuilder(settings.python(), "-P", "-m", "kgplugin.engine");
        command.environment().put("KGPLUGIN_HOME", home.toString());
        Process started = command.redirectError(Redirect.appendTo(log.toFile())).start();
        process = started;
        var hung = new CompletableFuture<Void>().completeOnTimeout(null, START_SECONDS, TimeUnit.SECONDS);
        hung.thenRun(started::destroyForcibly);
        try {
            socket = started.inputReader(StandardCharsets.UTF_8).readLine();
        } finally {
            hung.cancel(false);
        }
        if (socket == null) {
            stop();
            throw new KgException("The engine did not start. See " + log + ".");
        }
    }
}
