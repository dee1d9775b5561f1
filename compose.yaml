# A cluster on one host. docs/deployment.md says what to put in .env.
name: wardian

x-wardian: &wardian
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  env_file: .env
  environment:
    WARDIAN_STORE: postgresql://wardian@postgres/wardian
    WARDIAN_TEMPORAL: temporal:7233
    WARDIAN_API_KEY: ${WARDIAN_API_KEY:?put a random value in .env}
    WARDIAN_JWT_SECRET: ${WARDIAN_JWT_SECRET:?put a random value in .env}
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

services:
  server:
    <<: *wardian
    command: serve
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:3000/api/v1/ready')"]

  worker:
    <<: *wardian
    command: worker
    deploy: { replicas: 2 }

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    environment:
      POSTGRES_USER: wardian
      POSTGRES_PASSWORD: ${PGPASSWORD:?put a random value in .env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wardian]
      interval: 3s
      retries: 40

  # The development server: one process, with no authentication, so its port is not published.
  temporal:
    image: temporalio/temporal:1.7.3
    restart: unless-stopped
    command: server start-dev --headless --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 3s
      retries: 40

volumes:
  postgres:
  temporal:
