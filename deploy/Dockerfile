# From the repository's root: docker build -f deploy/Dockerfile -t shadercache .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin shadercache --bin shadercached

FROM debian:bookworm-slim
# Remote compiles need the very compilers that the workstations have: put yours in place of these.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates glslang-tools glslc spirv-tools \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -m 1777 /var/cache/shadercache
COPY --from=build /source/target/release/shadercache /source/target/release/shadercached /usr/bin/
USER 65532:65532
ENV SHADERCACHE_DIR=/var/cache/shadercache/store
VOLUME /var/cache/shadercache
EXPOSE 7433
ENTRYPOINT ["shadercached", "--listen", "0.0.0.0:7433", "--token-file", "/etc/shadercache/tokens", \
    "--tls-cert", "/etc/shadercache/farm.pem", "--tls-key", "/etc/shadercache/farm.pem.key"]
