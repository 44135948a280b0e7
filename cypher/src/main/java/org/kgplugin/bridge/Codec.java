package org.kgplugin.bridge;

import java.io.IOException;
import java.lang.reflect.Array;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.msgpack.core.MessageBufferPacker;
import org.msgpack.core.MessagePack;
import org.msgpack.core.MessagePacker;
import org.msgpack.core.MessageUnpacker;
import org.neo4j.graphdb.Entity;
import org.neo4j.graphdb.Node;

/** Cypher values as MessagePack. Times, points and the like stay here, and cross as a handle with their text. */
final class Codec {
    private static final byte NODE = 1;
    private static final byte RELATIONSHIP = 2;
    private static final byte HELD = 3;

    private final List<Object> held = Collections.synchronizedList(new ArrayList<>());

    record Ref(boolean node, long id) {}

    byte[] encode(Object value) throws IOException {
        try (MessageBufferPacker out = MessagePack.newDefaultBufferPacker()) {
            pack(out, value);
            return out.toByteArray();
        }
    }

    Object decode(byte[] bytes) throws IOException {
        try (MessageUnpacker in = MessagePack.newDefaultUnpacker(bytes)) {
            return unpack(in);
        }
    }

    private void pack(MessagePacker out, Object value) throws IOException {
        if (value == null) {
            out.packNil();
        } else if (value instanceof Double || value instanceof Float) {
            out.packDouble(((Number) value).doubleValue());
        } else if (value instanceof Number number) {
            out.packLong(number.longValue());
        } else if (value instanceof String || value instanceof Character) {
            out.packString(value.toString());
        } else if (value instanceof Boolean flag) {
            out.packBoolean(flag);
        } else if (value instanceof byte[] bytes) {
            pack(out, ByteBuffer.wrap(bytes));
        } else if (value instanceof ByteBuffer bytes) {
            out.packBinaryHeader(bytes.limit()).addPayload(bytes.array(), 0, bytes.limit());
        } else if (value instanceof Entity entity) {
            byte[] id = ByteBuffer.allocate(Long.BYTES).putLong(Ids.of(entity)).array();
            out.packExtensionTypeHeader(entity instanceof Node ? NODE : RELATIONSHIP, id.length).writePayload(id);
        } else if (value instanceof Map<?, ?> map) {
            out.packMapHeader(map.size());
            for (var entry : map.entrySet()) {
                pack(out, entry.getKey());
                pack(out, entry.getValue());
            }
        } else if (value instanceof List<?> list) {
            out.packArrayHeader(list.size());
            for (Object item : list) {
                pack(out, item);
            }
        } else if (value.getClass().isArray()) {
            out.packArrayHeader(Array.getLength(value));
            for (int i = 0; i < Array.getLength(value); i++) {
                pack(out, Array.get(value, i));
            }
        } else {
            hold(out, value);
        }
    }

    private void hold(MessagePacker out, Object value) throws IOException {
        byte[] text = value.toString().getBytes(StandardCharsets.UTF_8);
        ByteBuffer payload = ByteBuffer.allocate(Long.BYTES + text.length);
        synchronized (held) {
            payload.putLong(held.size()).put(text);
            held.add(value);
        }
        out.packExtensionTypeHeader(HELD, payload.capacity()).writePayload(payload.array());
    }

    private Object unpack(MessageUnpacker in) throws IOException {
        return switch (in.getNextFormat().getValueType()) {
            case NIL -> {
                in.unpackNil();
                yield null;
            }
            case BOOLEAN -> in.unpackBoolean();
            case INTEGER -> in.unpackLong();
            case FLOAT -> in.unpackDouble();
            case STRING -> in.unpackString();
            case BINARY -> in.readPayload(in.unpackBinaryHeader());
            case ARRAY -> {
                int size = in.unpackArrayHeader();
                List<Object> list = new ArrayList<>(size);
                for (int i = 0; i < size; i++) {
                    list.add(unpack(in));
                }
                yield list;
            }
            case MAP -> {
                Map<Object, Object> map = new LinkedHashMap<>();
                for (int left = in.unpackMapHeader(); left > 0; left--) {
                    map.put(unpack(in), unpack(in));
                }
                yield map;
            }
            case EXTENSION -> {
                var header = in.unpackExtensionTypeHeader();
                long number = ByteBuffer.wrap(in.readPayload(header.getLength())).getLong();
                yield header.getType() == HELD ? held.get((int) number) : new Ref(header.getType() == NODE, number);
            }
        };
    }
}
