package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Relationship;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Asking questions as if the graph were complete. */
public class QueryProcedures extends Forwarding {
    public record Answer(Node node, Double score, Boolean known, String notice, Double low, Double high, String basis) {}

    public record BatchAnswer(
            Long index,
            Map<String, Object> item,
            Node node,
            Double score,
            Boolean known,
            String notice,
            Double low,
            Double high,
            String basis) {}

    public record Prediction(
            Node node,
            Double score,
            Boolean known,
            String rule,
            List<String> evidence,
            String notice,
            Double low,
            Double high,
            String basis,
            List<String> reasons,
            List<Map<String, Object>> paths,
            Double elsewhere) {}

    public record Count(Long known, Double estimated, String notice, Double low, Double high) {}

    public record Explanation(
            String kind,
            Long depth,
            String variable,
            Node node,
            Node source,
            String type,
            Node target,
            Relationship relationship,
            Double score,
            Boolean known,
            String notice,
            Double low,
            Double high,
            String basis,
            String rule,
            List<String> evidence,
            List<String> reasons,
            List<Map<String, Object>> paths,
            Double elsewhere) {}

    public record Metrics(
            String shape,
            Long missingEdges,
            Long queries,
            Double mrr,
            Double hits1,
            Double hits3,
            Double hits10,
            Double mape,
            Double spearman) {}

    @Procedure("kg.query")
    @Description("The stored answers of a Cypher pattern, then the likeliest missing ones.")
    public Stream<Answer> query(
            @Name("pattern") String pattern, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Answer.class, "query", pattern, config).filter(row -> row.node() != null || yieldsNotice());
    }

    @Procedure("kg.query.batch")
    @Description("kg.query for each map of parameters in a list, with shared subqueries computed once.")
    public Stream<BatchAnswer> batch(
            @Name("pattern") Object pattern,
            @Name("items") Object items,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(BatchAnswer.class, "query.batch", pattern, items, config);
    }

    @Procedure("kg.query.evaluate")
    @Description("How well a model answers queries of the 14 benchmark shapes that need its held-out edges.")
    public Stream<Metrics> evaluate(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Metrics.class, "query.evaluate", model, config);
    }

    @Procedure("kg.count")
    @Description("How many answers of a pattern are stored, and about how many the complete graph would have.")
    public Stream<Count> count(
            @Name("pattern") String pattern, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Count.class, "count", pattern, config);
    }

    @Procedure("kg.explain")
    @Description("Why a node answers a pattern, hop by hop, and the best candidates for each variable.")
    public Stream<Explanation> explain(
            @Name("pattern") String pattern,
            @Name(value = "answer", defaultValue = "null") Object answer,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Explanation.class, "explain", pattern, answer, config);
    }

    @Procedure("kg.predict")
    @Description("The likeliest missing relationships of one type from a node, or to it.")
    public Stream<Prediction> predict(
            @Name("node") Object node,
            @Name("type") String type,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Prediction.class, "predict", node, type, config)
                .filter(row -> row.node() != null || yieldsNotice());
    }
}
