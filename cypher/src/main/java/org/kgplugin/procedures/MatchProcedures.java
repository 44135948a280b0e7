package org.kgplugin.procedures;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.kgplugin.bridge.Forwarding;
import org.neo4j.procedure.Description;
import org.neo4j.procedure.Mode;
import org.neo4j.procedure.Name;
import org.neo4j.procedure.Procedure;

/** Running any read query as if the graph were complete. */
public class MatchProcedures extends Forwarding {
    public record Match(
            Map<String, Object> row,
            Double score,
            Boolean known,
            List<Map<String, Object>> guessed,
            List<String> columns,
            String notice) {}

    public record Written(String run, String model, Long relationshipsWritten, Long relationshipsReplaced, String notice) {}

    @Procedure("kg.match")
    @Description("The rows of any read query as if the graph were complete, with their scores and guessed links.")
    public Stream<Match> match(
            @Name("cypher") String cypher, @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Match.class, "match", cypher, config).filter(row -> row.row() != null || yieldsNotice());
    }

    @Procedure(name = "kg.match.write", mode = Mode.WRITE, eager = true)
    @Description("Writes a query's guessed rows as PREDICTED relationships, in a run that can be undone.")
    public Stream<Written> write(
            @Name("cypher") String cypher,
            @Name("type") String type,
            @Name(value = "config", defaultValue = "{}") Map<String, Object> config) {
        return forward(Written.class, "match.write", cypher, type, config);
    }
}
