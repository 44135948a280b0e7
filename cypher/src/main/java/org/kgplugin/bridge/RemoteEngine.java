package org.kgplugin.bridge;

import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManagerFactory;

/** An engine that `kgplugin serve` runs, reached over TCP, with TLS beyond loopback. */
final class RemoteEngine {
    private static final int CONNECT_MILLIS = 10_000;

    private RemoteEngine() {}

    static Connection connect(Settings settings) throws IOException {
        URI uri = URI.create("tcp://" + settings.address().strip());
        var address = new InetSocketAddress(uri.getHost(), uri.getPort());
        if (settings.certificate() == null && (address.isUnresolved() || !address.getAddress().isLoopbackAddress())) {
            throw new KgException("An engine beyond loopback needs engine.certificate in " + settings.file() + ".");
        }
        var plain = new Socket();
        try {
            plain.connect(address, CONNECT_MILLIS);
            plain.setTcpNoDelay(true);
            plain.setKeepAlive(true);
            Socket socket = settings.certificate() == null ? plain : secure(plain, uri, Path.of(settings.certificate()));
            return new Connection(socket.getInputStream(), socket.getOutputStream(), plain);
        } catch (IOException | GeneralSecurityException failure) {
            plain.close();
            throw new KgException("Cannot reach the engine at " + settings.address() + ": " + failure.getMessage());
        }
    }

    private static Socket secure(Socket plain, URI uri, Path certificate) throws IOException, GeneralSecurityException {
        KeyStore trusted = KeyStore.getInstance(KeyStore.getDefaultType());
        trusted.load(null, null);
        try (InputStream pem = Files.newInputStream(certificate)) {
            trusted.setCertificateEntry("engine", CertificateFactory.getInstance("X.509").generateCertificate(pem));
        }
        var trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(trusted);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        var socket = (SSLSocket) context.getSocketFactory().createSocket(plain, uri.getHost(), uri.getPort(), true);
        var parameters = socket.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        socket.setSSLParameters(parameters);
        socket.setSoTimeout(CONNECT_MILLIS);
        socket.startHandshake();
        socket.setSoTimeout(0);
        return socket;
    }
}
