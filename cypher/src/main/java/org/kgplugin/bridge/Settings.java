package org.kgplugin.bridge;

import java.io.IOException;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Properties;

/** kg.conf, in which KG_ENGINE_ADDRESS and the like override engine.address. Read whenever the jar connects. */
record Settings(Path file, String python, String home, String address, String tokenFile, String certificate) {
    static Settings read(Path file) throws IOException {
        var values = new Properties();
        if (Files.exists(file)) {
            try (Reader reader = Files.newBufferedReader(file)) {
                values.load(reader);
            }
        }
        return new Settings(
                file,
                get(values, "engine.python"),
                get(values, "engine.home"),
                get(values, "engine.address"),
                get(values, "engine.token_file"),
                get(values, "engine.certificate"));
    }

    private static String get(Properties values, String key) {
        String variable = "KG_" + key.replace('.', '_').toUpperCase(Locale.ROOT);
        return System.getenv().getOrDefault(variable, values.getProperty(key));
    }
}
