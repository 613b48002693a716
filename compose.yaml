# Put HEATMAP_SECRET_KEY, POSTGRES_PASSWORD and any other settings in .env; see docs/deployment.md.
x-heatmap: &heatmap
  build:
    context: .
    args:
      TORCH_VARIANT: ${TORCH_VARIANT:-cpu}
      BAKE_MODELS: ${BAKE_MODELS:-}
  restart: unless-stopped
  init: true
  # Longer than HEATMAP_DRAIN_SECONDS, so that a worker finishes its job or hands it back.
  stop_grace_period: 30s
  env_file: .env
  environment:
    HEATMAP_SECRET_KEY: ${HEATMAP_SECRET_KEY:?set it in .env to a long random string}
    HEATMAP_DATABASE_URL: postgres://heatmap:${POSTGRES_PASSWORD:?set it in .env}@postgres/heatmap
    HEATMAP_BROKER_URL: redis://redis/0
  volumes:
    # Only a download cache. The services need no disk in common.
    - models:/models
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

services:
  web:
    <<: *heatmap
    command: [heatmap, serve, --no-worker, --host, 0.0.0.0, --port, "8000"]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *heatmap
    command: [heatmap, worker]
    healthcheck:
      # The image's check is for the web. A stuck worker exits by itself and is restarted.
      disable: true

  # For models behind a server. It loads no torch, and idles if there are none.
  servers:
    <<: *heatmap
    command: [heatmap, worker, --servers]
    healthcheck:
      disable: true

  redis:
    image: redis:7-alpine
    # It holds only wake-up messages, so it saves nothing.
    command: [redis-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  postgres:
    image: postgres:17-alpine
    command: [postgres, -c, max_connections=200]
    restart: unless-stopped
    environment:
      POSTGRES_USER: heatmap
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, heatmap]
      interval: 5s

volumes:
  database:
  models:
