# docs/deploying.md says how to write the .env file that this needs. No password has a default.
name: crdgate

x-crdgate: &crdgate
  image: crdgate
  init: true # reaps what a stopped git or helm leaves behind
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  networks: [default, storage]
  volumes:
    - ./compose:/etc/crdgate:ro
    - data:/var/lib/crdgate
  environment:
    CRDGATE_CONFIG: /etc/crdgate/settings.yaml
    CRDGATE_DATA_DIR: /var/lib/crdgate
    CRDGATE_PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:8080}
    CRDGATE_DATABASE_URL: postgresql://crdgate:${POSTGRES_PASSWORD:?see docs/deploying.md}@postgres:5432/crdgate
    CRDGATE_BROKER_URL: redis://:${REDIS_PASSWORD:?see docs/deploying.md}@redis:6379/0
    CRDGATE_FORGES__MAIN__WEBHOOK_SECRET: ${WEBHOOK_SECRET:?see docs/deploying.md}
    # May be empty, since Gitea must start before it can issue one. crdgate then refuses to start, and says why.
    CRDGATE_FORGES__MAIN__TOKEN: ${FORGE_TOKEN:-}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web:
    <<: *crdgate
    build: .
    command: [serve, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get("http://127.0.0.1:8080/readyz", trust_env=False).raise_for_status()
      interval: 10s
      timeout: 10s
      start_period: 60s

  worker:
    <<: *crdgate
    pull_policy: never # web builds the image
    command: [worker]

  postgres:
    image: postgres:18
    restart: unless-stopped
    networks: [storage]
    environment:
      POSTGRES_USER: crdgate
      POSTGRES_DB: crdgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploying.md}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the server that the image starts to make the database answers on the socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, crdgate]
      interval: 5s
      start_period: 60s

  redis:
    image: redis:8
    restart: unless-stopped
    networks: [storage]
    # It keeps nothing: workers replace lost messages from the database.
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?see docs/deploying.md}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/deploying.md}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  gitea:
    profiles: [gitea]
    image: docker.gitea.com/gitea:1.25.5-rootless
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GITEA__database__DB_TYPE: sqlite3
      GITEA__security__INSTALL_LOCK: "true"
      GITEA__server__DISABLE_SSH: "true"
      GITEA__server__ROOT_URL: http://127.0.0.1:3000/
      GITEA__service__DISABLE_REGISTRATION: "true"
      GITEA__webhook__ALLOWED_HOST_LIST: web
    volumes: ["gitea:/var/lib/gitea", "gitea-settings:/etc/gitea"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/healthz"]
      interval: 5s
      start_period: 60s

networks:
  storage: {internal: true}

volumes:
  data:
  postgres:
  gitea:
  gitea-settings:
