# Needs MYSQL_PASSWORD, API_KEY and ADMIN_KEY in .env; see docs/deployment.md.
name: likestream

x-likestream: &likestream
  build: .
  read_only: true
  # For the files of an import.
  volumes: [/tmp]
  working_dir: /tmp
  environment:
    LIKESTREAM_REDIS_URL: redis://redis
    LIKESTREAM_MYSQL_URL: mysql://likestream:${MYSQL_PASSWORD:?set it in .env}@mysql/likestream
    LIKESTREAM_API_KEYS: ${API_KEY:?set it in .env}
    LIKESTREAM_ADMIN_KEYS: ${ADMIN_KEY:?set it in .env}

x-service: &service
  <<: *likestream
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: { condition: service_completed_successfully }

services:
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, volatile-lru]
    restart: unless-stopped
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 60

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    environment:
      MYSQL_DATABASE: likestream
      MYSQL_USER: likestream
      MYSQL_PASSWORD: ${MYSQL_PASSWORD:?set it in .env}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: [mysql:/var/lib/mysql]
    healthcheck:
      # Over TCP, which the server does not offer while it sets itself up.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 2s
      retries: 90

  migrate:
    <<: *likestream
    command: [migrate]
    depends_on:
      redis: { condition: service_healthy }
      mysql: { condition: service_healthy }

  ingest:
    <<: *service
    command: [ingest]
    ports: ["127.0.0.1:8080:8080"]

  consumer:
    <<: *service
    command: [consumer]
    deploy: { replicas: 2 }

volumes:
  redis:
  mysql:
