# Start:         docker compose up --build --detach --scale worker=2
# Read the key:  docker compose exec api cat /keys/api-key
name: transcoder

x-transcoder: &transcoder
  build:
    context: .
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  # Time to drain and to hand unfinished tasks back.
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, /opt/transcoder/healthcheck]
    interval: 5s
    timeout: 5s
    start_period: 30s

x-settings: &settings
  TRANSCODER_DATABASE_URL: postgresql://transcoder:${POSTGRES_PASSWORD:-transcoder}@postgres/transcoder
  TRANSCODER_REDIS_URL: redis://redis
  # With no key given, the API makes one in this file and the workers read it from there.
  TRANSCODER_API_KEY: ${TRANSCODER_API_KEY:-}
  TRANSCODER_API_KEY_FILE: /keys/api-key

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: transcoder
      # Its port is not published. Choose a password before you publish it.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-transcoder}
    volumes:
      - database:/var/lib/postgresql
    healthcheck:
      # Over TCP: while it makes a new database, the image answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=transcoder]
      interval: 2s
      timeout: 5s
      retries: 5
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    # All that it holds is rebuilt from Postgres.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      timeout: 5s
      retries: 5

  api:
    <<: *transcoder
    command: [serve, --workers, "0"]
    environment: *settings
    ports:
      - ${TRANSCODER_PORT:-8000}:8000
    volumes:
      - data:/data
      - keys:/keys
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  worker:
    <<: *transcoder
    command: [worker, --health-port, "8000"]
    environment:
      <<: *settings
      TRANSCODER_STORAGE_URL: http://api:8000
    volumes:
      - keys:/keys:ro
      - models:/opt/transcoder/cache/speech
    depends_on:
      api: { condition: service_healthy }

volumes:
  database:
  data:
  keys:
  models:
