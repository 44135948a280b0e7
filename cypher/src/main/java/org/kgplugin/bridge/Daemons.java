package org.kgplugin.bridge;

/** The plugin's threads, none of which keeps Neo4j from exiting. */
final class Daemons {
    private Daemons() {}

    static Thread of(String name, Runnable task) {
        var thread = new Thread(task, name);
        thread.setDaemon(true);
        return thread;
    }
}
