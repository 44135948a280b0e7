package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** The engine and its jobs. */
public class JobProcedures extends Forwarding {
    public record Status(
            String version,
            Long pid,
            Long memoryBytes,
            Long graphsHeld,
            Long callsRunning,
            Long jobsRunning,
            String user,
            String device) {}

    public record Job(
            String jobId,
            String task,
            String subject,
            String status,
            Double progress,
            String message,
            Double seconds,
            Map<String, Object> result,
            List<Map<String, Object>> log) {}

    @Procedure("kg.status")
    @Description("The engine's version, process and load.")
    public Stream<Status> status(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Status.class, "status", config);
    }

    @Procedure("kg.job.list")
    @Description("Your jobs in this database, newest first, with their progress.")
    public Stream<Job> list(@Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Job.class, "job.list", config);
    }

    @Procedure("kg.job.wait")
    @Description("Waits for a job to end, and fails if it failed.")
    public Stream<Job> await(
            @Name("jobId") String jobId, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Job.class, "job.wait", jobId, config);
    }

    @Procedure("kg.job.cancel")
    @Description("Stops a job.")
    public Stream<Job> cancel(
            @Name("jobId") String jobId, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Job.class, "job.cancel", jobId, config);
    }
}
