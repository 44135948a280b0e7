package org.kgplugin.bridge;

/** A failure whose message is written for the user. */
final class KgException extends RuntimeException {
    private static final long serialVersionUID = 1L;

    KgException(String message) {
        super(message, null, false, false);
    }
}
