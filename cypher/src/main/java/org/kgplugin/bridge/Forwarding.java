package org.kgplugin.bridge;

import java.lang.reflect.Constructor;
import java.lang.reflect.RecordComponent;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.neo4j.graphalgo.impl.util.PathImpl;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.graphdb.NotFoundException;
import org.neo4j.graphdb.Path;
import org.neo4j.graphdb.Relationship;
import org.neo4j.graphdb.Transaction;
import org.neo4j.internal.kernel.api.procs.ProcedureCallContext;
import org.neo4j.internal.kernel.api.security.SecurityContext;
import org.neo4j.procedure.Context;
import org.neo4j.procedure.TerminationGuard;

/** The base of every procedure class: it forwards a call to the engine and types the rows that come back. */
public abstract class Forwarding {
    @Context
    public GraphDatabaseService database;

    @Context
    public Transaction transaction;

    @Context
    public TerminationGuard guard;

    @Context
    public SecurityContext security;

    @Context
    public ProcedureCallContext call;

    protected Forwarding() {}

    /** A row that only carries a notice is for the callers that yield it. */
    protected final boolean yieldsNotice() {
        return call.outputFields().anyMatch("notice"::equals);
    }

    /** Runs the verb. Each component of the row type takes the column of its name, so use boxed types. */
    protected final <R extends Record> Stream<R> forward(Class<R> rowType, String verb, Object... arguments) {
        Map<String, Object> login = new Accounts(database).login(security, transaction);
        Map<String, Object> opening = Map.of(
                "op", "call",
                "verb", verb,
                "arguments", Arrays.asList(arguments),
                "yielded", call.outputFields().toList(),
                "login", login);
        List<?> rows = new Conversation(database, new Codec(), transaction, guard).run(opening);
        RecordComponent[] columns = rowType.getRecordComponents();
        Constructor<?> constructor = rowType.getConstructors()[0];
        List<R> records = new ArrayList<>();
        for (Object row : rows) {
            try {
                Object[] values = Stream.of(columns).map(column -> value((Map<?, ?>) row, column)).toArray();
                records.add(rowType.cast(constructor.newInstance(values)));
            } catch (NotFoundException invisible) {
                // The caller has deleted this row's node, or may not see it.
            } catch (ReflectiveOperationException mismatch) {
                throw new IllegalStateException("kg." + verb + " returned a row of another shape", mismatch);
            }
        }
        return records.stream();
    }

    private Object value(Map<?, ?> row, RecordComponent column) {
        Object value = resolve(row.get(column.getName()));
        return column.getType() == Double.class && value instanceof Long whole ? (Object) whole.doubleValue() : value;
    }

    private Object resolve(Object value) {
        if (value instanceof Codec.Ref ref) {
            return Ids.find(transaction, ref);
        }
        if (value instanceof Path path) { // it was read in a transaction that has ended
            var steps = new PathImpl.Builder(transaction.getNodeByElementId(path.startNode().getElementId()));
            for (Relationship step : path.relationships()) {
                steps = steps.push(transaction.getRelationshipByElementId(step.getElementId()));
            }
            return steps.build();
        }
        if (value instanceof List<?> list) {
            return list.stream().map(this::resolve).toList();
        }
        if (value instanceof Map<?, ?> map) {
            Map<Object, Object> resolved = new LinkedHashMap<>();
            map.forEach((key, item) -> resolved.put(key, resolve(item)));
            return resolved;
        }
        return value;
    }
}
