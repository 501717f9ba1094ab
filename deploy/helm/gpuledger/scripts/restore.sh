#!/bin/sh
# Usage: restore.sh RECORD FLAG...
# Only a repeat of the restore that RECORD names may find a ledger in place. Any other is then refused,
# where --if-empty alone would skip it and let the wrong ledger be served.
set -eu
record=$1
shift
if [ -e "$record" ] && [ "$(cat "$record")" = "$*" ]; then
    exec gpuledger restore --if-empty "$@"
fi
gpuledger restore "$@"
printf '%s\n' "$*" >"$record"
sync "$record"
