# A fleet on one Docker host. There are no default passwords: `make .env` writes random ones.
# Only the dashboard and Flower have ports, on loopback. See docs/deployment.md.
name: mission

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  healthcheck:
    # Healthy while the ledger hears this container's heartbeat.
    test: [CMD-SHELL, 'mission workers | grep -q "@$$(uname -n) *present"']
    interval: 30s
    timeout: 20s
    start_period: 30s

x-sandboxed: &sandboxed
  # Docker's defaults forbid the user namespace and the fresh /proc that bubblewrap needs.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
  cap_drop: [ALL]
  # The time that running work gets to finish after SIGTERM. What is cut off is run again elsewhere.
  stop_grace_period: 10m

x-broker: &broker
  MISSION_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=500]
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

  verifier:
    <<: [*role, *sandboxed]
    command: [mission, verifier]
    environment:
      <<: *broker
      MISSION_DATABASE_URL: postgresql://mission_verifier:${VERIFIER_PASSWORD:?run make .env}@postgres:5432/mission

  worker:
    <<: [*role, *sandboxed]
    command: [mission, worker]
    environment:
      <<: *broker
      MISSION_DATABASE_URL: postgresql://mission_worker:${WORKER_PASSWORD:?run make .env}@postgres:5432/mission

  web:
    <<: *role
    command: [mission, web, --host, 0.0.0.0, --port, "8700"]
    ports: ["127.0.0.1:8700:8700"]
    environment:
      <<: *broker
      MISSION_DATABASE_URL: postgresql://mission_operator:${OPERATOR_PASSWORD:?run make .env}@postgres:5432/mission
      MISSION_WEB_TOKEN: ${WEB_PASSWORD:?run make .env}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8700/healthz')"]
      interval: 30s
      start_period: 30s

  flower:
    <<: *role
    command: [mission, flower, --host, 0.0.0.0, --port, "5555"]
    ports: ["127.0.0.1:5555:5555"]
    environment:
      <<: *broker
      FLOWER_BASIC_AUTH: operator:${FLOWER_PASSWORD:?run make .env}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]
      interval: 30s
      start_period: 30s

  # The operator's commands, on this folder: docker compose run --rm cli run examples/weather/mission.yaml
  cli:
    build: .
    profiles: [cli]
    entrypoint: [mission]
    user: ${OPERATOR_USER:-1000:1000}
    working_dir: /project
    volumes: [".:/project"]
    environment:
      <<: *broker
      MISSION_DATABASE_URL: postgresql://mission_operator:${OPERATOR_PASSWORD:?run make .env}@postgres:5432/mission

volumes:
  ledger:
