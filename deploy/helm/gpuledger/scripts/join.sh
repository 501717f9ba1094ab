#!/bin/sh
# Usage: join.sh POD MARK FLAG...
# An upgrade starts pod 1 before it replaces pod 0. If pod 0 still had an embedded ledger, pod 1 would make
# an empty one in the database. So the others wait for MARK, which pod 0 leaves on the volume of the keys.
set -eu
pod=$1
mark=$2
shift 2
# This refuses an embedded ledger.
gpuledger serve --check "$@"
if [ "${pod##*-}" = 0 ]; then
    touch "$mark"
elif [ ! -e "$mark" ]; then
    echo "${pod%-*}-0 has not started as a shared server with this shared.keysClaim;" \
        "if it has an embedded ledger, set shared.moveIn=true and shared.replicas=1" >&2
    exit 1
fi
