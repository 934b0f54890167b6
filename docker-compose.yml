# Two replicas behind nginx, on one PostgreSQL. The secrets come from .env: see docs/docker.md.
name: markov-bandit

# Docker keeps a container's log for ever unless told otherwise.
x-logging: &logging
  driver: json-file
  options: {max-size: 50m, max-file: "5"}

services:
  proxy:
    image: nginx:1.28-alpine
    restart: unless-stopped
    logging: *logging
    ports:
      - "${BANDIT_LISTEN:-127.0.0.1:8000}:8080"
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      bandit:
        condition: service_healthy

  bandit:
    build:
      context: .
      args:
        - BASE_IMAGE
    restart: unless-stopped
    logging: *logging
    deploy:
      replicas: 2
    environment:
      BANDIT_DATABASE_URL: postgresql://bandit@postgres/bandit
      # Kept out of the URL, so that the password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/docker.md shows}
      BANDIT_ADMIN_KEYS: ${BANDIT_ADMIN_KEYS:?set it in .env, as docs/docker.md shows}
      BANDIT_CLIENT_KEYS: ${BANDIT_CLIENT_KEYS:-}
      BANDIT_READ_KEYS: ${BANDIT_READ_KEYS:-}
      BANDIT_CACHE_MB: ${BANDIT_CACHE_MB:-}
      BANDIT_CORS_ORIGINS: ${BANDIT_CORS_ORIGINS:-}
      BANDIT_LOG_LEVEL: ${BANDIT_LOG_LEVEL:-}
      BANDIT_RETENTION: ${BANDIT_RETENTION:-}
      BANDIT_ROOT_PATH: ${BANDIT_ROOT_PATH:-}
      BANDIT_WEBHOOK_SECRET: ${BANDIT_WEBHOOK_SECRET:-}
      BANDIT_WEBHOOK_URL: ${BANDIT_WEBHOOK_URL:-}
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    logging: *logging
    environment:
      POSTGRES_USER: bandit
      POSTGRES_DB: bandit
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/docker.md shows}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while the image sets up a new database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bandit]
      interval: 2s
      retries: 30

volumes:
  database:
