#!/bin/sh
# A private S3-compatible server (SeaweedFS) for the tests, on loopback and in a temporary folder.
#
#   url=$(.ci/s3.sh start)     installs conda-forge's build with micromamba if `weed` is missing
#   .ci/s3.sh stop "$url"      stops it and removes its folder
#
# The URL holds the keys, the endpoint and an empty bucket: http://KEY:SECRET@127.0.0.1:PORT/BUCKET
set -eu

stop() {
    # Its data is of no use, and an orderly stop takes seconds.
    [ ! -f "$1/pid" ] || kill -KILL "$(cat "$1/pid")" || true
    # It makes a socket for each gRPC port, in a place that cannot be chosen.
    for port in $(cat "$1/ports" || true); do rm -f /tmp/seaweedfs-*-grpc-"$port".sock; done
    rm -rf "$1"
}

case ${1:-} in
start)
    folder=$(mktemp -d /tmp/toolcell-s3.XXXXXXXX)
    trap 'tail "$folder/log" >&2 || true; stop "$folder"' EXIT
    if ! weed=$(command -v weed); then
        micromamba create --yes --quiet --prefix "$folder/programs" --channel conda-forge seaweedfs >&2
        weed=$folder/programs/bin/weed
    fi
    secret=$(python3 -c 'import secrets; print(secrets.token_hex(16))')
    # Each of its four servers has a port for HTTP and one for gRPC.
    set -- $(python3 -c 'import socket
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]
print(*(server.getsockname()[1] for server in held))')
    echo "$@" >"$folder/ports"
    cat >"$folder/keys.json" <<END
{"identities": [{"name": "toolcell", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "toolcell", "secretKey": "$secret"}]}]}
END
    mkdir "$folder/data"
    "$weed" -logtostderr server -dir "$folder/data" -ip 127.0.0.1 -master.telemetry=false \
        -master.port "$1" -master.port.grpc "$2" -master.volumeSizeLimitMB 1024 \
        -volume.port "$3" -volume.port.grpc "$4" -volume.max 32 \
        -filer.port "$5" -filer.port.grpc "$6" -filer.localSocket "$folder/filer.sock" \
        -s3 -s3.port "$7" -s3.port.grpc "$8" -s3.port.iceberg 0 -s3.localSocket "$folder/s3.sock" \
        -s3.config "$folder/keys.json" >"$folder/log" 2>&1 </dev/null &
    echo $! >"$folder/pid"
    curl --silent --fail --noproxy '*' --retry 90 --retry-delay 1 --retry-all-errors \
        --aws-sigv4 aws:amz:us-east-1:s3 --user "toolcell:$secret" \
        --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
        --request PUT "http://127.0.0.1:$7/files" >/dev/null
    trap - EXIT
    # The last parameter is how `stop` finds the folder again.
    echo "http://toolcell:$secret@127.0.0.1:$7/files?folder=${folder#/tmp/}"
    ;;
stop)
    url=${2:?usage: $0 stop URL}
    stop "/tmp/toolcell-s3.${url##*folder=toolcell-s3.}"
    ;;
*)
    echo "usage: $0 start | stop URL" >&2
    exit 2
    ;;
esac
