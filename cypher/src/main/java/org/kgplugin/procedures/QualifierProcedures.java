package org.kgplugin.procedures;

import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.graphdb.Node;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Guessing the values of qualifiers. */
public class QualifierProcedures extends Forwarding {
    public record Value(Node node, String value, Double score, Boolean known) {}

    @Procedure("kg.predict.qualifier")
    @Description("The likeliest values of a qualifier on a stored statement: a relationship, or [source, type, target].")
    public Stream<Value> qualifier(
            @Name("statement") Object statement,
            @Name("name") String name,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Value.class, "predict.qualifier", statement, name, config);
    }
}
