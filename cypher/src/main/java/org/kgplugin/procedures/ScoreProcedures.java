package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.graphdb.Node;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** The probability of a link, and making it agree with people's verdicts. */
public class ScoreProcedures extends Forwarding {
    public record Score(
            Long index,
            Node source,
            String type,
            Node target,
            Double score,
            Double low,
            Double high,
            Boolean known,
            String basis,
            String notice) {}

    public record Calibrated(
            String model,
            Long verdicts,
            Long accepted,
            Long negatives,
            Double errorBefore,
            Double errorAfter,
            List<Map<String, Object>> reliability,
            List<String> notes) {}

    @Procedure("kg.score")
    @Description("The probability of each of a list of links, with its interval.")
    public Stream<Score> score(
            @Name("links") Object links, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Score.class, "score", links, config);
    }

    @Procedure("kg.model.calibrate")
    @Description("Refits a model's probabilities to the verdicts so far.")
    public Stream<Calibrated> calibrate(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Calibrated.class, "model.calibrate", model, config);
    }
}
