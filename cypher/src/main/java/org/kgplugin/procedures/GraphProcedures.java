package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Named subgraphs. */
public class GraphProcedures extends Forwarding {
    public record Projected(
            String name,
            Long nodes,
            Long relationships,
            List<String> types,
            Map<String, Object> configuration,
            Double syncMillis,
            List<String> notes) {}

    public record Listed(String name, Map<String, Object> configuration) {}

    public record Packed(byte[] graph, List<String> notes) {}

    @Procedure("kg.graph.project")
    @Description("Names a subgraph, with its key, qualifier and confidence properties. It stays up to date.")
    public Stream<Projected> project(
            @Name("name") String name, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Projected.class, "graph.project", name, config);
    }

    @Procedure("kg.graph.list")
    @Description("Your projections in this database.")
    public Stream<Listed> list(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Listed.class, "graph.list", config);
    }

    @Procedure("kg.graph.drop")
    @Description("Forgets a projection. Models trained on it keep their own copy of its definition.")
    public Stream<Listed> drop(
            @Name("name") String name, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Listed.class, "graph.drop", name, config);
    }

    @Procedure("kg.graph.export")
    @Description("A projection as packed columns, which the Python client turns into tensors.")
    public Stream<Packed> export(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Packed.class, "graph.export", config);
    }
}
