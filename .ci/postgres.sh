#!/bin/sh
# A private PostgreSQL server for the tests, on loopback and in a temporary folder.
#
#   url=$(.ci/postgres.sh start)     installs Debian's server and PgBouncer if they are missing
#   .ci/postgres.sh stop "$url"      stops it and removes its folder
set -eu

find_programs() {
    for initdb in /usr/lib/postgresql/*/bin/initdb "$(command -v initdb || true)"; do
        if [ -x "$initdb" ]; then
            programs=$(dirname "$initdb")
            return 0
        fi
    done
    return 1
}

install_package() {
    [ "$(id -u)" = 0 ] && as_root= || as_root=sudo
    $as_root apt-get update -q
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "$1"
}

# PostgreSQL refuses to run as root.
as_server() {
    if [ "$(id -u)" = 0 ]; then (cd / && runuser -u nobody -- "$@"); else "$@"; fi
}

case ${1:-} in
start)
    find_programs || { install_package postgresql >&2 && find_programs; }
    # The tests that use it start their own.
    PATH=$PATH:/usr/sbin command -v pgbouncer >/dev/null || install_package pgbouncer >&2
    folder=$(mktemp -d /tmp/toolcell-postgres.XXXXXXXX)
    password=$(python3 -c 'import secrets; print(secrets.token_hex(16))')
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    echo "$password" >"$folder/password"
    [ "$(id -u)" != 0 ] || chown -R nobody "$folder"
    as_server "$programs/initdb" -D "$folder/data" -U toolcell --pwfile "$folder/password" \
        --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync >/dev/null
    as_server "$programs/pg_ctl" start --silent --wait -D "$folder/data" -l "$folder/log" \
        -o "-c listen_addresses=127.0.0.1 -c port=$port -c unix_socket_directories=" >&2
    # The last parameter is how `stop` finds the folder again.
    echo "postgres://toolcell:$password@127.0.0.1:$port/postgres?application_name=${folder#/tmp/}"
    ;;
stop)
    url=${2:?usage: $0 stop URL}
    folder=/tmp/toolcell-postgres.${url##*application_name=toolcell-postgres.}
    find_programs
    as_server "$programs/pg_ctl" stop --silent --wait -m fast -D "$folder/data"
    rm -rf "$folder"
    ;;
*)
    echo "usage: $0 start | stop URL" >&2
    exit 2
    ;;
esac
