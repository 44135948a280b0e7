package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Training, and the catalog of models. */
public class ModelProcedures extends Forwarding {
    public record Started(String jobId) {}

    public record Dropped(String model) {}

    public record Exported(String model, byte[] bytes, Long leftOut) {}

    public record Published(String model, String owner, Boolean published) {}

    public record Owner(
            String owner,
            String user,
            String database,
            String status,
            List<String> models,
            List<String> published,
            List<String> graphs) {}

    public record Reassigned(String user, List<String> models, List<String> graphs) {}

    public record Statement(
            String part,
            String source,
            String type,
            String target,
            Double confidence,
            List<Object> qualifiers,
            Long leftOut) {}

    public record Model(
            String model,
            String status,
            String method,
            List<String> chosen,
            String trainedAt,
            Double seconds,
            Long nodes,
            Long relationships,
            List<String> qualifiers,
            Double validationMrr,
            Double testMrr,
            Long nodesAdded,
            Long relationshipsAdded,
            Long relationshipsRemoved,
            Double drift,
            List<Map<String, Object>> members,
            List<String> notes,
            String owner,
            Boolean published,
            Boolean pending) {}

    public record Report(
            String model,
            Double mrr,
            Double hits1,
            Double hits3,
            Double hits10,
            Double popularityMrr,
            Double popularityHits10,
            Double mrrUnseen,
            Long statements,
            Long rankings,
            Double wmrr,
            Double mse,
            Double mae,
            Double mseOfMean,
            Double maeOfMean,
            Double mseOfTypeMean,
            Double maeOfTypeMean,
            Double calibrationError,
            Double completeness,
            List<Map<String, Object>> reliability,
            List<Map<String, Object>> types,
            List<String> twins,
            List<String> notes,
            Double mrrError,
            Double auroc,
            Double aurocError,
            Double averagePrecision,
            Double averagePrecisionError,
            Long negatives) {}

    @Procedure("kg.train")
    @Description("Starts a job that trains a model within a time budget.")
    public Stream<Started> train(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Started.class, "train", model, config);
    }

    @Procedure("kg.model.resume")
    @Description("Starts a job that trains on from a model's last checkpoint.")
    public Stream<Started> resume(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Started.class, "model.resume", model, config);
    }

    @Procedure("kg.model.list")
    @Description("Your models and the published ones, and how far the graph has moved since each was trained.")
    public Stream<Model> list(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Model.class, "model.list", config);
    }

    @Procedure("kg.model.evaluate")
    @Description("Filtered MRR and Hits, by type and beside a popularity baseline, and how well confidences hold.")
    public Stream<Report> evaluate(
            @Name(value = "model", defaultValue = "") String model,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Report.class, "model.evaluate", model, config);
    }

    @Procedure("kg.model.split")
    @Description("The statements that a model was trained, validated and tested on.")
    public Stream<Statement> split(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Statement.class, "model.split", model, config);
    }

    @Procedure("kg.model.drop")
    @Description("Deletes a model and its checkpoint.")
    public Stream<Dropped> drop(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Dropped.class, "model.drop", model, config);
    }

    @Procedure("kg.model.export")
    @Description("A model as the bytes of one file.")
    public Stream<Exported> export(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Exported.class, "model.export", model, config);
    }

    @Procedure("kg.model.import")
    @Description("Adds a model from the bytes of its file.")
    public Stream<Model> add(
            @Name("model") String model,
            @Name("bytes") Object bytes,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Model.class, "model.import", model, bytes, config);
    }

    @Procedure("kg.model.publish")
    @Description("Lets the database's other users answer with your model, on what they may read.")
    public Stream<Published> publish(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Published.class, "model.publish", model, config);
    }

    @Procedure("kg.model.unpublish")
    @Description("Makes a published model its owner's alone again.")
    public Stream<Published> unpublish(
            @Name("model") String model, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Published.class, "model.unpublish", model, config);
    }

    @Procedure("kg.model.owners")
    @Description("For administrators: who owns which models and projections.")
    public Stream<Owner> owners(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Owner.class, "model.owners", config);
    }

    @Procedure("kg.model.reassign")
    @Description("For administrators: gives an owner's models and projections to a user of this database.")
    public Stream<Reassigned> reassign(
            @Name("owner") String owner,
            @Name("user") String user,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Reassigned.class, "model.reassign", owner, user, config);
    }
}
