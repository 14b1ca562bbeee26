FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/ecs-roll /ecs-roll

# This image provides glibc and CA certificates, but no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
# ECS runs a health check inside the container, so the image needs an HTTP client for /healthz.
COPY --from=busybox:1.37-musl /bin/busybox /usr/local/bin/wget
COPY --from=build /ecs-roll /usr/local/bin/ecs-roll
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/ecs-roll"]
CMD ["--help"]
