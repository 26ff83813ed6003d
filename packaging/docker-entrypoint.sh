#!/bin/sh
# Takes what Redis's official image takes: the server's options, its file, or any command.
set -eu

is_program() {
    case $1 in
    -* | *.conf) false ;;
    *) [ -x "$(command -v "$1")" ] ;;
    esac
}

is_server() {
    case ${1##*/} in
    *-server | *-sentinel) true ;;
    ruddle) case ${2:--} in -* | sentinel | *.conf) true ;; *) [ -f "$2" ] ;; esac ;;
    *) false ;;
    esac
}

# The volume may be somebody's project folder, so only what a server writes changes hands. Some of it may be read-only.
take_over_data() {
    find /data -maxdepth 0 ! -user ruddle -exec chown ruddle: {} + || true
    for name in /data/*.rdb /data/*.aof /data/*.conf /data/*.acl /data/*.log /data/appendonlydir /data/group; do
        if [ -e "$name" ]; then
            find "$name" ! -user ruddle -exec chown --no-dereference ruddle: {} + || true
        fi
    done
}

if [ $# = 0 ] || ! is_program "$1"; then
    set -- ruddle "$@"
fi

# Data files are for the server's user alone, unless another umask was asked for.
if [ "$(umask)" = 0022 ]; then
    umask 0077
fi

if is_server "$@" && [ "$(id -u)" = 0 ] && [ -z "${SKIP_DROP_PRIVS:-}" ]; then
    as_ruddle='setpriv --reuid ruddle --regid ruddle --clear-groups --no-new-privs'
    if ! $as_ruddle true; then
        echo 'This container may not change its user. Run it with --user ruddle.' >&2
        exit 1
    fi
    if [ -z "${SKIP_FIX_PERMS:-}" ]; then
        take_over_data
    fi
    exec $as_ruddle "$@"
fi
exec "$@"
