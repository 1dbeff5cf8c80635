#!/bin/sh
# Runs a command in a network namespace that has only loopback, with Ray's outside look-ups switched off.
set -e
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
# Ray asks the clouds' metadata addresses who it is unless this file exists.
echo '{}' >"$home/ray_bootstrap_config.yaml"
export LUBAN_CACHE_DIR="${LUBAN_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/luban}"
export HOME="$home" RAY_TMPDIR="$home" RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
# With its own process numbers too, nothing that the command starts can outlive it.
unshare --map-root-user --net --pid --fork --kill-child --mount-proc \
    sh -c 'ip link set lo up && "$@"' offline "$@"
