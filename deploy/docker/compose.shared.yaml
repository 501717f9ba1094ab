# Two servers that share a ledger, PostgreSQL and a collector, on one Linux machine with GPUs. As in
# compose.yaml, all are on the host's loopback. This outlasts a server's upgrade or crash, but not the machine's.
#   export COMPOSE_FILE=compose.shared.yaml POSTGRES_PASSWORD=...    # the same password each time
#   docker compose up --build --detach --wait
#
# To upgrade, replace one server at a time:
#   docker compose build
#   docker compose up --detach --wait --no-deps server-2
#   docker compose up --detach --wait --no-deps server
#   docker compose up --detach --no-deps collector
#
# The volumes are those of compose.yaml. If that has made a ledger, move it in before the first `up`:
#   docker compose build && docker compose stop server
#   docker compose run --rm server share --data=/var/lib/gpuledger/ledger \
#     --shared-store=/var/lib/gpuledger-store --keys=/var/lib/gpuledger-keys
name: gpuledger

x-confined: &confined
  network_mode: host
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-database: &database
  GPULEDGER_SHARED_LOG: postgres://gpuledger@127.0.0.1:7432/gpuledger
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?give the database a password}

x-server: &server
  <<: *confined
  image: gpuledger
  command:
    - serve
    - --data=/var/lib/gpuledger/ledger
    - --shared-store=/var/lib/gpuledger-store
    - --keys=/var/lib/gpuledger-keys
    - --backup-to=/var/backups/gpuledger
  stop_grace_period: 90s
  healthcheck:
    # The image has no curl.
    test:
      - CMD
      - bash
      - -c
      - >-
        exec 3<>"/dev/tcp/$${GPULEDGER_LISTEN/://}" &&
        printf 'GET /health HTTP/1.0\r\nHost: %s\r\n\r\n' "$$GPULEDGER_LISTEN" >&3 &&
        read -r _ status _ <&3 && [ "$$status" = 200 ]
    interval: 5s
    timeout: 3s
    # The port opens once the cache is filled.
    start_period: 30m

services:
  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    command: [postgres, -c, listen_addresses=127.0.0.1]
    environment:
      PGPORT: "7432"
      POSTGRES_USER: gpuledger
      POSTGRES_PASSWORD: *password
      # By default it asks for no password on loopback, which here is the whole machine's.
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 5s
      start_period: 5m

  server:
    <<: *server
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      <<: *database
      GPULEDGER_LISTEN: 127.0.0.1:7420
    volumes:
      - ledger:/var/lib/gpuledger
      - store:/var/lib/gpuledger-store
      - keys:/var/lib/gpuledger-keys
      - backups:/var/backups/gpuledger

  server-2:
    <<: *server
    pull_policy: never
    # Otherwise it could make an empty ledger in the database while the first still has an embedded one.
    depends_on:
      server: { condition: service_healthy }
    environment:
      <<: *database
      GPULEDGER_LISTEN: 127.0.0.1:7421
    volumes:
      - cache-2:/var/lib/gpuledger
      - store:/var/lib/gpuledger-store
      - keys:/var/lib/gpuledger-keys
      - backups:/var/backups/gpuledger

  collector:
    <<: *confined
    image: gpuledger
    pull_policy: never
    depends_on: [server]
    uts: host
    command:
      - collect
      - --server=http://127.0.0.1:7420,http://127.0.0.1:7421
      - --spool=/var/lib/gpuledger/spool
    stop_grace_period: 20s
    volumes:
      - spool:/var/lib/gpuledger
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu, utility] }

volumes:
  database:
  store:
  keys:
  ledger:
  cache-2:
  backups:
  spool:
