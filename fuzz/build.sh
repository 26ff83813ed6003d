#!/bin/bash
# Builds the fuzz targets with AddressSanitizer. Arguments go to cargo, such as `--bin commands`.
set -euo pipefail

coverage=-Cllvm-args=-sanitizer-coverage
export RUSTFLAGS="--cfg fuzzing -Zsanitizer=address -Cpasses=sancov-module $coverage-level=4 \
$coverage-inline-8bit-counters $coverage-pc-table $coverage-trace-compares -Cllvm-args=-simplifycfg-branch-fold-threshold=0"
folder=$(realpath "$(dirname "$0")")
export CC=$folder/cc.sh

# Naming the target keeps these flags away from build scripts and macros.
exec cargo +nightly build --manifest-path "$folder/Cargo.toml" --release --target host-tuple "$@"
