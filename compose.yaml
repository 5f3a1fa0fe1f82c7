# Shipworthy on a production Temporal, both kept in one Postgres. See docs/operating.md.
name: shipworthy

x-shipworthy: &shipworthy
  build: .
  init: true
  restart: unless-stopped
  # A stop waits only for the production calls in flight, and one of those may take an hour.
  stop_grace_period: 65m
  environment:
    SHIPWORTHY_DATABASE_URL: postgresql://shipworthy@postgres:5432/shipworthy
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it to a long random value, in .env}
    SHIPWORTHY_SECRET_KEY: ${SHIPWORTHY_SECRET_KEY:?set it to a long random value, in .env}
    SHIPWORTHY_PUBLIC_URL: ${SHIPWORTHY_PUBLIC_URL:-http://localhost:8000}
    SHIPWORTHY_TEMPORAL_ADDRESS: temporal:7233
    SHIPWORTHY_TEMPORAL_NAMESPACE: shipworthy
    SHIPWORTHY_TEMPORAL_UI_URL: http://localhost:8233
    SHIPWORTHY_LOG_FORMAT: json
  depends_on:
    temporal-namespace: {condition: service_completed_successfully}

services:
  server:
    <<: *shipworthy
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["home:/data"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 1h  # the first start after an upgrade migrates the database

  worker:
    <<: *shipworthy
    command: [worker]

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, max_connections=300, -c, shared_buffers=512MB, -c, jit=off]
    shm_size: 256mb
    environment:
      POSTGRES_USER: shipworthy
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C
    volumes: ["postgres:/var/lib/postgresql"]
    configs:
      - {source: temporal-databases, target: /docker-entrypoint-initdb.d/temporal.sql}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=shipworthy]
      interval: 2s
      retries: 60

  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: shipworthy
      SQL_PASSWORD: *password
    entrypoint: [sh, -ec]
    command:
      - |
        migrate() {
          temporal-sql-tool --db "$$1" setup-schema --version 0.0
          temporal-sql-tool --db "$$1" update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: shipworthy
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      NUM_HISTORY_SHARDS: "64"  # fixed for good at the first start
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - {source: temporal-dynamic, target: /etc/temporal/dynamic.yaml}
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: shipworthy
    entrypoint: [sh, -ec]
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe && exit
          temporal operator namespace create --retention 168h || sleep 2
        done
        exit 1
    depends_on: [temporal]

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: shipworthy
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    ports: ["127.0.0.1:8233:8080"]  # it has no sign-in
    depends_on: [temporal]

configs:
  temporal-databases:
    content: |
      create database temporal;
      create database temporal_visibility;
  temporal-dynamic:
    content: |
      frontend.enableServerVersionCheck: [{value: false}]
      system.enableActivityEagerExecution: [{value: true}]

volumes:
  home:
  postgres:
