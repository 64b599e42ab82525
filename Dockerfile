# The two must be of the same Debian release: the binary links to the builder's glibc.
ARG BUILDER=rust:1.95-trixie
ARG RUNTIME=gcr.io/distroless/cc-debian13:nonroot

# The dependencies alone, against empty sources. The AWS SDK is nearly all of the build's time,
# and this layer lasts until Cargo.toml or Cargo.lock changes.
FROM ${BUILDER} AS dependencies
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
RUN mkdir -p src benches/fleet benches/soak \
    && touch src/lib.rs benches/fleet/main.rs benches/soak/main.rs \
    && echo 'fn main() {}' >src/main.rs \
    && cargo build --release --locked

FROM dependencies AS build
COPY src src
# Cargo goes by modification times, and the real sources are older than the empty ones.
RUN touch src/lib.rs src/main.rs && cargo build --release --locked

FROM ${RUNTIME}
LABEL org.opencontainers.image.title="nodegate" \
      org.opencontainers.image.description="Keeps the security groups of EKS nodes as declared" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/nodegate/LICENSE
COPY --from=build /build/target/release/nodegate /usr/local/bin/nodegate
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/nodegate"]
