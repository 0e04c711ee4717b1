#!/usr/bin/env bash
# Run a command with the servers and tools that the tests use. Stop the servers that this started.
set -uo pipefail
here=$(cd "$(dirname "$0")" && pwd)
tools=$here/../.venv/tools

# Debian's packages, where we may install them. Elsewhere the tests that need one skip.
if [[ $EUID -eq 0 ]] && command -v apt-get >/dev/null; then
    if ! command -v chromium >/dev/null; then
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null
    fi
    # Unpacked rather than installed, which would start a Prometheus server.
    if ! command -v promtool >/dev/null && [[ ! -x $tools/usr/bin/promtool ]]; then
        mkdir -p "$tools"
        (cd "$tools" && apt-get update -qq && apt-get download -qq prometheus && dpkg -x ./*.deb . && rm ./*.deb)
    fi
fi
export PATH=$PATH:$tools/usr/bin

started=()
trap '[[ ${#started[@]} -eq 0 ]] || "$here/servers.sh" stop "${started[@]}"' EXIT
trap 'exit 130' INT TERM
for server in kafka redis postgres opensearch elasticsearch; do
    if ! "$here/servers.sh" status "$server" >/dev/null && "$here/servers.sh" install "$server"; then
        started+=("$server")
    fi
done
[[ ${#started[@]} -eq 0 ]] || "$here/servers.sh" start "${started[@]}"

"$@"
