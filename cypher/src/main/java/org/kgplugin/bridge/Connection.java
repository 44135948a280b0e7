package org.kgplugin.bridge;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Map;

/** Length-prefixed messages to and from the engine. One conversation uses it at a time. */
final class Connection {
    private final DataInputStream in;
    private final DataOutputStream out;
    private final Closeable socket;

    Connection(InputStream in, OutputStream out, Closeable socket) {
        this.in = new DataInputStream(new BufferedInputStream(in, 1 << 16));
        this.out = new DataOutputStream(new BufferedOutputStream(out, 1 << 16));
        this.socket = socket;
    }

    void send(Codec codec, Map<String, ?> message) throws IOException {
        byte[] bytes = codec.encode(message);
        out.writeInt(bytes.length);
        out.write(bytes);
        out.flush();
    }

    Map<?, ?> receive(Codec codec) throws IOException {
        byte[] bytes = new byte[in.readInt()];
        in.readFully(bytes);
        return (Map<?, ?>) codec.decode(bytes);
    }

    void close() {
        try {
            socket.close();
        } catch (IOException alreadyBroken) {
            // It is of no further use either way.
        }
    }
}
