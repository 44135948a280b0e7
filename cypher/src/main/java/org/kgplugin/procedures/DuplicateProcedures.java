package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.kgplugin.procedures.CompletionProcedures.Written;
import org.neo4j.graphdb.Node;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Finding nodes that stand for the same thing. */
public class DuplicateProcedures extends Forwarding {
    public record Pair(Node source, Node target, Double confidence, List<String> evidence) {}

    public record Synonyms(String source, String target, Double confidence, Boolean inverse, List<String> evidence) {}

    @Procedure("kg.duplicates.stream")
    @Description("The pairs of nodes that are likely to stand for the same thing, most confident first.")
    public Stream<Pair> stream(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Pair.class, "duplicates.stream", config);
    }

    @Procedure(name = "kg.duplicates.write", mode = Mode.WRITE, eager = true)
    @Description("Writes likely duplicates as predictions of SAME_AS, in a run that can be undone. Nothing is merged.")
    public Stream<Written> write(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "duplicates.write", config);
    }

    @Procedure("kg.duplicates.types")
    @Description("The pairs of relationship types that are likely to mean the same.")
    public Stream<Synonyms> types(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Synonyms.class, "duplicates.types", config);
    }
}
