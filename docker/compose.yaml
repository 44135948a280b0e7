# Choose where the engine runs with --profile cpu or --profile gpu.
name: kgplugin

x-engine: &engine
  build: {context: .., dockerfile: docker/Dockerfile, target: engine}
  # It shares Neo4j's loopback, so its port is open to nothing else and needs no TLS.
  network_mode: service:neo4j
  environment:
    KG_ENGINE_TOKEN_FILE: /run/secrets/engine_token
  secrets: [engine_token]
  # The engine opens the files of kg.load itself, at the path that Neo4j names.
  volumes: [models:/models, import:/import]
  # As process 1, Python would ignore the signal to stop.
  init: true
  restart: unless-stopped

services:
  neo4j:
    build: {context: .., dockerfile: docker/Dockerfile, target: neo4j}
    environment:
      NEO4J_AUTH: neo4j/${NEO4J_PASSWORD:?Set NEO4J_PASSWORD to a password of your own}
      KG_ENGINE_TOKEN_FILE: /run/secrets/engine_token
    secrets: [engine_token]
    ports: ["127.0.0.1:7474:7474", "127.0.0.1:7687:7687"]
    volumes: [data:/data, import:/import]
    restart: unless-stopped

  engine:
    <<: *engine
    profiles: [cpu]

  engine-gpu:
    <<: *engine
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

secrets:
  engine_token:
    environment: KG_ENGINE_TOKEN

volumes:
  data:
  models:
  import:
