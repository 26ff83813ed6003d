#!/bin/bash
# run.sh PROGRAM [FLAG...]: fuzzes with the corpus and the dictionary that bear the program's name in the current
# folder. The program has no network, and the root file system is read-only to it outside that folder.
set -euo pipefail

program=$(realpath "$1")
name=$(basename "$program")
shift
mkdir -p "$name" faults
# Leaks are looked for once, at the end. The interpreter's garbage would start a search after each input.
# The entropic schedule would spend two thirds of the time on its own books, with the many features of an engine.
flags=(-max_len=4096 -detect_leaks=0 -entropic=0 -print_final_stats=1 "-artifact_prefix=faults/$name-")
if [[ -e $name.dict ]]; then
    flags+=("-dict=$name.dict")
fi

# shellcheck disable=SC2016
confine='mount --bind . . && mount -o remount,bind,ro / && cd "$PWD" && exec "$@"'
exec unshare --map-root-user --net --mount sh -c "$confine" sh "$program" "${flags[@]}" "$@" "$name"
