package org.kgplugin.bridge;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.neo4j.graphdb.Entity;
import org.neo4j.graphdb.Relationship;
import org.neo4j.graphdb.Transaction;

/** Every use of numeric ids. They are deprecated, but element ids cannot cross as packed columns. */
@SuppressWarnings({"deprecation", "removal"})
final class Ids {
    private static final int CHUNK = 1 << 16;
    private static final int RECORD_BYTES = 3 * Long.BYTES + Integer.BYTES;

    private Ids() {}

    static long of(Entity entity) {
        return entity.getId();
    }

    static Entity find(Transaction transaction, Codec.Ref ref) {
        return ref.node() ? transaction.getNodeById(ref.id()) : transaction.getRelationshipById(ref.id());
    }

    /** Takes little-endian records of (id, start, end, type). */
    interface ChunkSink {
        void accept(ByteBuffer chunk) throws IOException;
    }

    /** Streams the relationships of the wanted types (null for all), and returns the names of the type codes. */
    static List<String> scan(Transaction transaction, Collection<?> wanted, ChunkSink sink) throws IOException {
        Set<?> only = wanted == null ? null : Set.copyOf(wanted);
        List<String> types = new ArrayList<>();
        Map<String, Integer> codes = new HashMap<>();
        ByteBuffer chunk = ByteBuffer.allocate(CHUNK * RECORD_BYTES).order(ByteOrder.LITTLE_ENDIAN);
        try (var relationships = transaction.getAllRelationships()) {
            for (Relationship relationship : relationships) {
                String type = relationship.getType().name();
                Integer code = codes.get(type);
                if (code == null) {
                    code = only == null || only.contains(type) ? types.size() : -1;
                    codes.put(type, code);
                    types.add(type);
                }
                if (code >= 0) {
                    chunk.putLong(relationship.getId()).putLong(relationship.getStartNodeId());
                    chunk.putLong(relationship.getEndNodeId()).putInt(code);
                }
                if (!chunk.hasRemaining()) {
                    sink.accept(chunk.flip());
                    chunk.clear();
                }
            }
        }
        sink.accept(chunk.flip());
        return types;
    }
}
