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

/** Predicting nodes' properties and labels. */
public class ValueProcedures extends Forwarding {
    public record Value(Object value, Double score, Object low, Object high, List<String> reasons, Boolean known) {}

    public record Label(String label, Double score, List<String> reasons) {}

    public record Missing(
            Node node,
            String property,
            String label,
            Object value,
            Double confidence,
            Object low,
            Object high,
            List<String> reasons) {}

    @Procedure("kg.predict.property")
    @Description("The likeliest values of a property that a node lacks: categories, or a number or date with an interval.")
    public Stream<Value> property(
            @Name("node") Object node,
            @Name("property") String property,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Value.class, "predict.property", node, property, config);
    }

    @Procedure("kg.predict.label")
    @Description("The likeliest labels that a node lacks.")
    public Stream<Label> label(
            @Name("node") Object node, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Label.class, "predict.label", node, config);
    }

    @Procedure("kg.values.stream")
    @Description("The likeliest missing properties and labels, most confident first.")
    public Stream<Missing> stream(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Missing.class, "values.stream", config);
    }

    @Procedure(name = "kg.values.write", mode = Mode.WRITE, eager = true)
    @Description("Writes missing properties and labels as predictions, in a run that can be undone. No node is changed.")
    public Stream<Written> write(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "values.write", config);
    }
}
