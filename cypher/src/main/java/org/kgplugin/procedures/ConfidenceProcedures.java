package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Relationship;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Estimating how sure edges are, and finding those most in doubt. */
public class ConfidenceProcedures extends Forwarding {
    public record Estimate(
            Relationship relationship,
            Node source,
            String type,
            Node target,
            Double stored,
            Double predicted,
            Double low,
            Double high,
            Double plausibility,
            Double ifTrue) {}

    public record Doubt(
            Relationship relationship,
            Node source,
            String type,
            Node target,
            Double doubt,
            Double plausibility,
            Double stored,
            Double predicted,
            Double low,
            Double high,
            String notice,
            List<String> reasons,
            Map<String, Object> likelier) {}

    public record Written(String run, String model, Long propertiesWritten, Long propertiesKept, String jobId) {}

    @Procedure("kg.confidence.stream")
    @Description("Estimates the confidence of stored relationships or of given triples, with a 90% interval.")
    public Stream<Estimate> stream(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Estimate.class, "confidence.stream", config);
    }

    @Procedure("kg.confidence.doubts")
    @Description("The stored relationships most in doubt, each judged by a model that did not train on it.")
    public Stream<Doubt> doubts(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Doubt.class, "confidence.doubts", config);
    }

    @Procedure(name = "kg.confidence.write", mode = Mode.WRITE, eager = true)
    @Description("Writes each stored relationship's estimated confidence as kgConfidence, in a run that can be undone.")
    public Stream<Written> write(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "confidence.write", config);
    }
}
