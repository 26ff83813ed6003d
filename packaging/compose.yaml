# A group of three. Clients may connect to any member.
#
#     RUDDLE_PASSWORD=secret docker compose --file packaging/compose.yaml up --wait
name: ruddle

x-member: &member
  build: ..
  command:
    - ruddle
    - --requirepass
    - ${RUDDLE_PASSWORD:?a group needs a password}
    - --masterauth
    - ${RUDDLE_PASSWORD}
    - --group-members
    - ruddle-1:6379 ruddle-2:6379 ruddle-3:6379
  environment:
    REDISCLI_AUTH: ${RUDDLE_PASSWORD}
  # The leader answers this, so a member is healthy once the group serves clients through it.
  healthcheck:
    test: [CMD, ruddle, cli, -e, DBSIZE]
    interval: 5s
    timeout: 5s
    start_period: 1h
  restart: unless-stopped
  stop_grace_period: 1m

services:
  ruddle-1:
    <<: *member
    ports: ["127.0.0.1:7001:6379"]
    volumes: ["data-1:/data"]
  ruddle-2:
    <<: *member
    ports: ["127.0.0.1:7002:6379"]
    volumes: ["data-2:/data"]
  ruddle-3:
    <<: *member
    ports: ["127.0.0.1:7003:6379"]
    volumes: ["data-3:/data"]

volumes:
  data-1:
  data-2:
  data-3:
