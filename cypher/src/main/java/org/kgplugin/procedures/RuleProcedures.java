package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.graphdb.Node;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Listing a model's rules and storing them in the graph. */
public class RuleProcedures extends Forwarding {
    public record Rule(
            String rule,
            String type,
            Long support,
            Double confidence,
            Double pcaConfidence,
            Double headCoverage,
            Long bodyPairs,
            Long pcaBodyPairs,
            Long headPairs,
            Boolean sampled,
            Boolean supportSampled,
            Double weight,
            List<String> foundBy,
            List<List<Node>> examples,
            List<List<Node>> counterExamples,
            List<List<Node>> proposals,
            List<Map<String, Object>> body,
            String cypher,
            Map<String, Object> params,
            String words) {}

    public record Written(String run, String model, Long rulesWritten, Long rulesReplaced) {}

    @Procedure("kg.rules.stream")
    @Description("A model's best rules for each relationship type, with counts, examples and a query that checks them.")
    public Stream<Rule> stream(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Rule.class, "rules.stream", config);
    }

    @Procedure(name = "kg.rules.write", mode = Mode.WRITE, eager = true)
    @Description("Stores a model's rules as KgRule nodes, in a run that can be undone.")
    public Stream<Written> write(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "rules.write", config);
    }
}
