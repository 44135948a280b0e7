package org.kgplugin.procedures;

import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Loading files. */
public class LoadProcedures extends Forwarding {
    public record Started(String jobId) {}

    // The job keeps this mode, and it creates the constraint on `uri`.
    @Procedure(name = "kg.load", mode = Mode.SCHEMA)
    @Description("Loads a file, or a list of files, from the import folder, as a job.")
    public Stream<Started> load(
            @Name("file") Object file, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Started.class, "load", file, config);
    }
}
