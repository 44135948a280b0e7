package org.kgplugin.bridge;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/** The engine as a child process. It exits when its standard input closes, so it cannot outlive the JVM. */
final class ChildEngine {
    private static Process process;
    private static String socket;

    private ChildEngine() {}

    static synchronized Connection connect(Settings settings) throws IOException {
        if (process != null) {
            try {
                return open();
            } catch (IOException dead) {
                stop();
            }
        }
        start(settings);
        return open();
    }

    static synchronized void stop() {
        if (process != null) {
            // This also closes its standard input.
            process.destroy();
            process = null;
        }
    }

    private static Connection open() throws IOException {
        SocketChannel channel = SocketChannel.open(UnixDomainSocketAddress.of(socket));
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
        process = command.redirectError(Redirect.appendTo(log.toFile())).start();
        socket = process.inputReader(StandardCharsets.UTF_8).readLine();
        if (socket == null) {
            stop();
            throw new KgException("The engine did not start. See " + log + ".");
        }
    }
}
