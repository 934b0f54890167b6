# Two replicas behind nginx, on a Citus coordinator with two workers. See docs/docker.md.
name: markov-bandit-citus

x-logging: &logging
  driver: json-file
  options: {max-size: 50m, max-file: "5"}

x-node: &node
  image: citusdata/citus:13.2.0-pg15
  restart: unless-stopped
  logging: *logging
  command:
    - postgres
    - --citus.enable_statistics_collection=off
    - --max_connections=300
    - --max_prepared_transactions=300
  environment:
    POSTGRES_USER: bandit
    POSTGRES_DB: bandit
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as docs/docker.md shows}
    # The nodes log in to each other with it.
    PGPASSWORD: ${POSTGRES_PASSWORD}
  healthcheck:
    # Over TCP, which stays closed while the image sets up a new database.
    test: [CMD, pg_isready, --host, 127.0.0.1, --username, bandit]
    interval: 2s
    retries: 30

services:
  proxy:
    extends: {file: docker-compose.yml, service: proxy}

  bandit:
    extends: {file: docker-compose.yml, service: bandit}
    depends_on:
      distribute:
        condition: service_completed_successfully

  # Runs before the replicas at every start. On a distributed database it only adds new workers.
  distribute:
    build:
      context: .
      args:
        - BASE_IMAGE
    command: [distribute, --coordinator, postgres, --worker, worker-1, --worker, worker-2]
    environment:
      BANDIT_DATABASE_URL: postgresql://bandit@postgres/bandit
      PGPASSWORD: ${POSTGRES_PASSWORD}
    logging: *logging
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      postgres: {condition: service_healthy}
      worker-1: {condition: service_healthy}
      worker-2: {condition: service_healthy}

  # The coordinator.
  postgres:
    <<: *node
    volumes: [coordinator:/var/lib/postgresql/data]

  worker-1:
    <<: *node
    volumes: [worker-1:/var/lib/postgresql/data]

  worker-2:
    <<: *node
    volumes: [worker-2:/var/lib/postgresql/data]

volumes:
  coordinator:
  worker-1:
  worker-2:
