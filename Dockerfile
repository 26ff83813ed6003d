FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/*
# The ids are those of Redis's image, so its volumes fit, and `--user redis` does too.
RUN groupadd --system --gid 999 ruddle \
    && useradd --system --uid 999 --gid ruddle --home-dir /data ruddle \
    && groupadd --system --non-unique --gid 999 redis \
    && useradd --system --non-unique --uid 999 --gid redis --home-dir /data redis \
    && install -d -o ruddle -g ruddle /data
COPY --from=build /usr/local/bin/ruddle /usr/local/bin/ruddle
COPY packaging/docker-entrypoint.sh /usr/local/bin/
RUN for program in server cli benchmark sentinel check-aof check-rdb; do \
        ln -s ruddle "/usr/local/bin/redis-$program" && ln -s ruddle "/usr/local/bin/valkey-$program"; \
    done
ENV RUDDLE_DEFAULT_BIND="* -::*" RUDDLE_HEALTH_SOCKET=/dev/shm/ruddle-health
VOLUME /data
WORKDIR /data
EXPOSE 6379
# The first success ends the start period, which is long for the sake of large data files.
HEALTHCHECK --interval=5s --timeout=5s --start-period=1h \
    CMD env -u REDISCLI_AUTH ruddle cli -e -s "$RUDDLE_HEALTH_SOCKET" PING || exit 1
ENTRYPOINT ["docker-entrypoint.sh"]
CMD ["redis-server"]
