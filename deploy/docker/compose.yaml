# A server and a collector on one Linux machine with GPUs: docker compose up --build
# Both are on the host's network and the server is on loopback, so it starts without TLS or tokens.
name: gpuledger

x-common: &common
  image: gpuledger
  network_mode: host
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

services:
  server:
    <<: *common
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: [serve, --data=/var/lib/gpuledger/ledger, --backup-to=/var/backups/gpuledger]
    stop_grace_period: 90s
    volumes:
      - ledger:/var/lib/gpuledger
      - backups:/var/backups/gpuledger

  collector:
    <<: *common
    pull_policy: never
    depends_on: [server]
    uts: host
    command: [collect, "--server=http://127.0.0.1:7420", --spool=/var/lib/gpuledger/spool]
    stop_grace_period: 20s
    volumes:
      - spool:/var/lib/gpuledger
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu, utility] }

volumes:
  ledger:
  backups:
  spool:
