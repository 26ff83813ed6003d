#!/bin/sh
# A C compiler that has the sanitizer of the Rust code around it. `CFLAGS` would also reach the C code of macros, which
# the compiler could then not load.
exec cc ${CARGO_CFG_SANITIZE:+"-fsanitize=$CARGO_CFG_SANITIZE"} "$@"
