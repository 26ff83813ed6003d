#!/usr/bin/env bash
# Builds and starts the shop, with a Ruddle of its own. Ctrl-C stops both.
# RUDDLE names a server to run in place of building one. PORT and RUDDLE_PORT choose the ports.
set -euo pipefail
cd "$(dirname "$0")/../.."
port=${PORT:-8080}
ruddle_port=${RUDDLE_PORT:-6390}

if [[ -z ${RUDDLE:-} ]]; then
    cargo build --package ruddle
    RUDDLE=${CARGO_TARGET_DIR:-target}/debug/ruddle
fi
mvn --batch-mode --quiet --file clients/spring install
mvn --batch-mode --quiet --file examples/spring-shop package

folder=$(mktemp -d)
stop() {
    # shellcheck disable=SC2046 # Each job's id is a word.
    kill $(jobs -p) 2>/dev/null || true
    wait
    rm -r "$folder"
}
trap stop EXIT
"$RUDDLE" --bind 127.0.0.1 --port "$ruddle_port" --dir "$folder" --save '' --loglevel warning &
java -jar examples/spring-shop/target/spring-shop.jar --server.port="$port" \
    --spring.data.redis.host=127.0.0.1 --spring.data.redis.port="$ruddle_port" &
wait -n
