FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates tzdata \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/likestream /usr/local/bin/
USER 65532:65532
ENV LIKESTREAM_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["likestream"]
CMD ["ingest"]
