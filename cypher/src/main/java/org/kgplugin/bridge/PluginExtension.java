package org.kgplugin.bridge;

import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.neo4j.configuration.Config;
import org.neo4j.configuration.GraphDatabaseSettings;
import org.neo4j.dbms.api.DatabaseManagementService;
import org.neo4j.graphdb.GraphDatabaseService;
import org.neo4j.kernel.extension.ExtensionFactory;
import org.neo4j.kernel.extension.ExtensionType;
import org.neo4j.kernel.extension.context.ExtensionContext;
import org.neo4j.kernel.lifecycle.Lifecycle;
import org.neo4j.kernel.lifecycle.LifecycleAdapter;

/** Ties the plugin to the life of each database. It starts nothing, so it cannot fail a database's start. */
public final class PluginExtension extends ExtensionFactory<PluginExtension.Dependencies> {
    private static final Map<String, Host> HOSTS = new ConcurrentHashMap<>();

    /** What Neo4j hands to the extension. */
    public interface Dependencies {
        Config config();

        DatabaseManagementService managementService();

        GraphDatabaseService database();
    }

    /** What a call needs to know of the database that it runs in. */
    record Host(Path settingsFile, Path importFolder, ChangeFeed feed) {}

    public PluginExtension() {
        super(ExtensionType.DATABASE, "kgplugin");
    }

    static Host host(String database) {
        Host host = HOSTS.get(database);
        if (host == null) {
            throw new KgException("The plugin did not start with Neo4j. Put its jar on the class path and restart.");
        }
        return host;
    }

    @Override
    public Lifecycle newInstance(ExtensionContext context, Dependencies dependencies) {
        return new LifecycleAdapter() {
            @Override
            public void start() {
                Config config = dependencies.config();
                String confFolder = System.getenv().getOrDefault("NEO4J_CONF", "conf");
                Path settings = config.get(GraphDatabaseSettings.neo4j_home).resolve(confFolder).resolve("kg.conf");
                Path imports = config.get(GraphDatabaseSettings.load_csv_file_url_root);
                var feed = new ChangeFeed(dependencies.managementService(), dependencies.database());
                HOSTS.put(dependencies.database().databaseName(), new Host(settings, imports, feed));
            }

            @Override
            public void stop() {
                Host host = HOSTS.remove(dependencies.database().databaseName());
                if (host != null) {
                    host.feed().unsubscribe();
                    Conversation.abortAll(host);
                }
                if (HOSTS.isEmpty()) {
                    Engine.stop();
                }
            }
        };
    }
}
