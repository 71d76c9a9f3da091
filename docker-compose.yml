# A fleet on one Docker host. There are no default passwords: `make .env` writes random ones.
# Only the dashboard and Flower have ports, on loopback. See docs/deployment.md.
name: mission

# Only `migrate` builds the image, so that one build brings every service to the same release.
x-image: &image
  image: ${COMPOSE_PROJECT_NAME}-fleet
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-health: &health
  interval: 30s
  # A check starts Python, which is slow on a host that is busy with tasks.
  timeout: 2m
  start_period: 1m

x-role: &role
  <<: *image
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-sandboxed: &sandboxed
  <<: *role
  # The time that running work gets to finish after SIGTERM. What is cut off is run again elsewhere.
  stop_grace_period: 10m

x-broker: &broker
  MISSION_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0

# Without ARTIFACTS in .env, Postgres keeps everything. The names keep the shell's own AWS_* keys out of the fleet.
x-store: &store
  MISSION_ARTIFACTS: ${ARTIFACTS:-}
  AWS_ENDPOINT_URL: ${ARTIFACTS_SERVER:-}
  AWS_DEFAULT_REGION: ${ARTIFACTS_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: ${ARTIFACTS_KEY_ID:-}
  AWS_SECRET_ACCESS_KEY: ${ARTIFACTS_KEY:-}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=500]
    # Parallel queries share memory through /dev/shm, which Docker limits to 64 MB.
    shm_size: 256m
    environment:
      POSTGRES_DB: mission
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the image first runs a server on its socket alone while it sets up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres, --dbname, mission]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    # Nothing is saved: the ledger can send every message again.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30

  migrate:
    <<: *image
    build: .
    command: [mission, migrate]
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      MISSION_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/mission
      MISSION_SCHEDULER_PASSWORD: ${SCHEDULER_PASSWORD:?run make .env}
      MISSION_VERIFIER_PASSWORD: ${VERIFIER_PASSWORD:?run make .env}
      MISSION_WORKER_PASSWORD: ${WORKER_PASSWORD:?run make .env}
      MISSION_OPERATOR_PASSWORD: ${OPERATOR_PASSWORD:?run make .env}

  scheduler:
    <<: *role
    command: [mission, scheduler]
    environment:
      <<: *broker
      MISSION_DATABASE_URL: postgresql://mission_scheduler:${SCHEDULER_PASSWORD:?run make .env}@postgres:5432/mission
    healthcheck:
      <<: *health
      # The ledger hears this container's heartbeat.
      test: mission workers | grep "@$$(uname -n) *present"

  verifier:
    <<: *sandboxed
    command: [mission, verifier]
    environment:
      <<: [*broker, *store]
      MISSION_DATABASE_URL: postgresql://mission_verifier:${VERIFIER_PASSWORD:?run make .env}@postgres:5432/mission
    healthcheck:
      <<: *health
      # It is heard, and its sandbox runs a command.
      test: mission workers | grep "@$$(uname -n) *present" && mission doctor | grep "^ok *sandbox:"

  worker:
    <<: *sandboxed
    command: [mission, worker]
    environment:
      <<: [*broker, *store]
      MISSION_DATABASE_URL: postgresql://mission_worker:${WORKER_PASSWORD:?run make .env}@postgres:5432/mission
    healthcheck:
      <<: *health
      # It is heard, and offers `run`, which it does only if its sandbox has run a command.
      test: mission workers | grep -E "@$$(uname -n) *present.*[ ,]run(,|$$)"

  web:
    <<: *role
    command: [mission, web, --host, 0.0.0.0, --port, "8700", --flower, "http://127.0.0.1:${FLOWER_PORT:-5555}"]
    ports: ["127.0.0.1:${WEB_PORT:-8700}:8700"]
    environment:
      <<: [*broker, *store]
      MISSION_DATABASE_URL: postgresql://mission_operator:${OPERATOR_PASSWORD:?run make .env}@postgres:5432/mission
      MISSION_WEB_TOKEN: ${WEB_PASSWORD:?run make .env}
    healthcheck:
      <<: *health
      test: no_proxy=127.0.0.1 python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/healthz')"

  flower:
    <<: *role
    command: [mission, flower, --host, 0.0.0.0, --port, "5555"]
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    environment:
      <<: *broker
      FLOWER_BASIC_AUTH: operator:${FLOWER_PASSWORD:?run make .env}
    healthcheck:
      <<: *health
      test: no_proxy=127.0.0.1 python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"

  # The operator's commands, on this folder: docker compose run --rm cli run examples/weather/mission.yaml
  cli:
    <<: *image
    profiles: [cli]
    entrypoint: [mission]
    user: ${OPERATOR_USER:-1000:1000}
    working_dir: /project
    volumes: [".:/project"]
    environment:
      <<: [*broker, *store]
      # The image has a home only for uid 1000.
      HOME: /tmp
      MISSION_DATABASE_URL: postgresql://mission_operator:${OPERATOR_PASSWORD:?run make .env}@postgres:5432/mission

volumes:
  ledger:
