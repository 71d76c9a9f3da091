#!/usr/bin/env bash
# Runs a command, such as `make containers`, beside a Docker daemon of its own that has stand-ins for the base images.
# It is for a Debian 12 machine that reaches package registries and can't pull an image. It needs root and micromamba.
# It installs nothing, and uses no other daemon. Its own has no route out, and goes with its data when the command ends.
set -euo pipefail
[ $# != 0 ] && [ "$(id -u)" = 0 ] || { echo "usage, as root in a checkout: $0 COMMAND..." >&2; exit 2; }
here=$(dirname "$(realpath "$0")")

if [ -z "${OFFLINE_DOCKER:-}" ]; then
  export OFFLINE_DOCKER=$(mktemp -d /tmp/offline-docker-XXXXXX)
  trap 'rm -rf --one-file-system "$OFFLINE_DOCKER"
        find /sys/fs/cgroup -depth -type d -path "*/${OFFLINE_DOCKER##*/}*" -delete' EXIT
  unshare --mount bash "$here/stand_ins.sh" "$OFFLINE_DOCKER"
  unshare --net --mount --pid --mount-proc --kill-child bash "$0" "$@"
  exit
fi

work=$OFFLINE_DOCKER
export DOCKER_HOST=unix://$work/docker.sock DOCKER_CONFIG=$work/client
# Compose refuses conda-forge's buildx, which reports no version.
export DOCKER_BUILDKIT=0
unset DOCKER_CONTEXT DOCKER_TLS_VERIFY OFFLINE_DOCKER
export PATH=$work/client/bin:$PATH
# Here are the sockets of any other Docker or containerd, and the files that these would write.
mount -t tmpfs none /run
ip link set lo up
echo "{\"deprecated-key-path\": \"$work/key.json\"}" > "$work/daemon.json"
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n' > "$work/containerd.toml"
(
  libraries=$(echo "$work"/engine/usr/lib/*-linux-gnu)
  export PATH=$work/engine/usr/sbin:$work/engine/usr/bin:$PATH LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=$libraries/xtables
  containerd --config "$work/containerd.toml" --root "$work/containerd" &
  # A relative cgroup keeps the containers within this shell's own limits.
  exec dockerd --config-file "$work/daemon.json" --host "$DOCKER_HOST" --data-root "$work/data" --dns 127.0.0.1 \
    --containerd /run/containerd/containerd.sock --cgroup-parent "${work##*/}"
) > "$work/dockerd.log" 2>&1 &
timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep 0.5; done' || { tail "$work/dockerd.log" >&2; exit 1; }

load() {
  local folder=$work/$1 image=$2
  shift 2
  tar -C "$folder" -c . | docker import "${@/#/--change=}" - "$image" >/dev/null
  rm -rf --one-file-system "$folder"
}
path='ENV PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin'
load python "$(sed -n 's/^FROM //p' Dockerfile)" "$path" 'ENV LANG=C.UTF-8' 'CMD ["python3"]'
load postgres "$(grep -o 'postgres:[0-9]\+$' docker-compose.yml)" "$path" 'ENTRYPOINT ["entrypoint"]' \
  'ENV PGDATA=/var/lib/postgresql/data' 'VOLUME /var/lib/postgresql/data'
load redis "$(grep -o 'redis:[0-9]\+$' docker-compose.yml)" "$path" 'USER 999' 'WORKDIR /data'
"$@"
