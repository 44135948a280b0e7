# Build from the project's root. Targets: `neo4j` (the server with the jar) and `engine`.
FROM python:3.15-slim AS wheel
COPY --from=maven:3.10-eclipse-temurin-25 /opt/java/openjdk /opt/java/openjdk
COPY --from=maven:3.10-eclipse-temurin-25 /usr/share/maven /usr/share/maven
ENV JAVA_HOME=/opt/java/openjdk PATH=/usr/share/maven/bin:$PATH
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source \
 && python -m zipfile --extract /wheel/kgplugin-*.whl /unpacked

# Before the engine, since the classic builder runs every stage above its target.
FROM neo4j:5.26-community AS neo4j
COPY --from=wheel /unpacked/kgplugin/local/kgplugin.jar /var/lib/neo4j/plugins/kgplugin.jar
ENV NEO4J_dbms_usage__report_enabled=false \
    NEO4J_client_allow__telemetry=false \
    KG_ENGINE_ADDRESS=127.0.0.1:7690

FROM python:3.15-slim AS engine
# Triton compiles its GPU driver module on first use.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
COPY --from=wheel /wheel /wheel
# Set to the index of torch's CPU build for a much smaller image.
ARG PIP_EXTRA_INDEX_URL
RUN pip install --no-cache-dir /wheel/*.whl \
 && useradd --create-home engine \
 && install --directory --owner engine /models /import
USER engine
ENV KGPLUGIN_HOME=/models
ENTRYPOINT ["kgplugin"]
CMD ["serve"]
