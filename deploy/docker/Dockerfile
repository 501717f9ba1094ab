# From the repository's root: docker build -f deploy/docker/Dockerfile -t gpuledger .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && install -s target/release/gpuledger /gpuledger

# NVML is mounted by NVIDIA's container runtime, and needs glibc.
FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/gpuledger gpuledger \
    && install -d -m 700 -o gpuledger -g gpuledger /var/lib/gpuledger /var/backups/gpuledger \
        /var/lib/gpuledger-store /var/lib/gpuledger-keys
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /gpuledger /usr/bin/gpuledger
USER 10001:10001
EXPOSE 7420
ENTRYPOINT ["gpuledger"]
CMD ["--help"]
