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

/** Writing predicted links, reviewing them and taking them back. */
public class CompletionProcedures extends Forwarding {
    public record Link(
            Node source,
            String type,
            Node target,
            Double confidence,
            Boolean conflict,
            String rule,
            List<String> evidence,
            Double low,
            Double high,
            String basis,
            List<String> reasons,
            List<Map<String, Object>> paths,
            Double elsewhere) {}

    public record Estimate(String model, Long queries, Long mostRelationships, Double seconds, Long memoryBytes) {}

    public record Written(
            String run, String model, Long relationshipsWritten, Long relationshipsReplaced, String jobId) {}

    public record Prediction(
            String id,
            Node source,
            String type,
            Node target,
            Double confidence,
            Boolean conflict,
            List<String> evidence,
            String qualifiers,
            String model,
            String run,
            List<String> comments,
            Relationship relationship,
            Double low,
            Double high,
            String basis,
            String rule,
            List<String> reasons,
            List<Map<String, Object>> paths,
            Object value,
            Object valueLow,
            Object valueHigh) {}

    public record Waiting(String run, String model, String type, Long count) {}

    public record Verdict(
            Node source,
            String type,
            Node target,
            String verdict,
            Relationship relationship,
            String id,
            String qualifiers,
            String model,
            Double confidence,
            String reviewedBy,
            String reviewedAt,
            List<String> comments,
            Object value) {}

    public record Comments(String id, List<String> comments) {}

    public record Purged(
            Long runs,
            Long predictions,
            Long rejections,
            Long acceptances,
            Long confidences,
            Long rules,
            Long loadRecords,
            String jobId) {}

    public record Undone(String run, Long removed, Long restored, String jobId) {}

    public record Run(
            String run, String kind, String model, String status, Long written, String createdAt, String user) {}

    @Procedure("kg.complete.stream")
    @Description("The links most likely to be missing, most confident first.")
    public Stream<Link> stream(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Link.class, "complete.stream", config);
    }

    @Procedure("kg.complete.estimate")
    @Description("The time and memory that a completion would take.")
    public Stream<Estimate> estimate(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Estimate.class, "complete.estimate", config);
    }

    @Procedure(name = "kg.complete.write", mode = Mode.WRITE, eager = true)
    @Description("Writes the links most likely to be missing as PREDICTED relationships, in a run that can be undone.")
    public Stream<Written> write(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "complete.write", config);
    }

    @Procedure(name = "kg.query.write", mode = Mode.WRITE, eager = true)
    @Description("Writes a pattern's guessed answers as PREDICTED relationships from a node, in a run that can be undone.")
    public Stream<Written> writeAnswers(
            @Name("pattern") String pattern,
            @Name("source") Object source,
            @Name("type") String type,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "query.write", pattern, source, type, config);
    }

    @Procedure("kg.prediction.list")
    @Description("The written predictions that await a verdict, with ids that are never reused.")
    public Stream<Prediction> predictions(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Prediction.class, "prediction.list", config);
    }

    @Procedure("kg.prediction.count")
    @Description("How many written predictions await a verdict, by run and type.")
    public Stream<Waiting> count(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Waiting.class, "prediction.count", config);
    }

    @Procedure(name = "kg.accept", mode = Mode.WRITE, eager = true)
    @Description("Turns a prediction into a real relationship that keeps its provenance.")
    public Stream<Verdict> accept(
            @Name("relationship") Object relationship,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Verdict.class, "accept", relationship, config);
    }

    @Procedure(name = "kg.reject", mode = Mode.WRITE, eager = true)
    @Description("Removes a link's predictions, if it has any, and never proposes it again.")
    public Stream<Verdict> reject(
            @Name("relationship") Object relationship,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Verdict.class, "reject", relationship, config);
    }

    @Procedure(name = "kg.comment", mode = Mode.WRITE, eager = true)
    @Description("Adds a comment to a prediction or a verdict.")
    public Stream<Comments> comment(
            @Name("subject") Object subject,
            @Name("text") String text,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Comments.class, "comment", subject, text, config);
    }

    @Procedure("kg.verdict.list")
    @Description("The accepted and rejected links, newest first.")
    public Stream<Verdict> verdicts(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Verdict.class, "verdict.list", config);
    }

    @Procedure(name = "kg.verdict.withdraw", mode = Mode.WRITE, eager = true)
    @Description("Takes back a verdict: a rejected link may be proposed again, and an accepted one is deleted.")
    public Stream<Verdict> withdraw(
            @Name("id") String id, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Verdict.class, "verdict.withdraw", id, config);
    }

    @Procedure(name = "kg.purge", mode = Mode.WRITE, eager = true)
    @Description("Removes every prediction, verdict, estimated confidence, rule and run. Accepted links stay.")
    public Stream<Purged> purge(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Purged.class, "purge", config);
    }

    @Procedure(name = "kg.undo", mode = Mode.WRITE, eager = true)
    @Description("Removes what a run wrote and restores what it replaced. Verdicts stay.")
    public Stream<Undone> undo(
            @Name("run") String run, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Undone.class, "undo", run, config);
    }

    @Procedure("kg.run.list")
    @Description("The runs that can be undone, newest first.")
    public Stream<Run> runs(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Run.class, "run.list", config);
    }
}
