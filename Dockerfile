# Untested: this image has not been built.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends libssl3 && rm -rf /var/lib/apt/lists/*
RUN groupadd --system --gid 999 ruddle \
    && useradd --system --uid 999 --gid ruddle --home-dir /data ruddle \
    && install -d -o ruddle -g ruddle /data
COPY --from=build /usr/local/bin/ruddle /usr/local/bin/ruddle
COPY packaging/docker-entrypoint.sh /usr/local/bin/
USER ruddle
VOLUME /data
WORKDIR /data
EXPOSE 6379
ENTRYPOINT ["docker-entrypoint.sh"]
