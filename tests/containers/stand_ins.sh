#!/usr/bin/env bash
# For offline.sh: fills a folder with Docker, and with the files of the three base images, from Debian and conda-forge.
set -euo pipefail
work=$1 here=$(dirname "$0")
conda() { micromamba create --quiet --yes --channel conda-forge --always-copy --prefix "$@"; }

# Downloads the packages, and whatever they need that the system with this dpkg status file lacks.
download() {
  mkdir -p "$1/partial"
  apt-get install -qq --yes --download-only --no-install-recommends -o APT::Sandbox::User=root \
    -o Dir::Cache::archives="$1" -o Dir::State::status="$2" "${@:3}" >/dev/null
}

echo "unpacking Docker"
apt-get update -qq
download "$work/debs" /var/lib/dpkg/status --reinstall docker.io containerd runc tini iptables mmdebstrap
for package in "$work"/debs/*.deb; do dpkg-deb --extract "$package" "$work/engine"; done
ln -s xtables-nft-multi "$work/engine/usr/sbin/iptables"
ln -sf tini-static "$work/engine/usr/bin/docker-init"
conda "$work/client" docker-cli docker-compose
mkdir -p "$work/client/cli-plugins"
ln -s "$work/client/bin/docker-compose" "$work/client/cli-plugins"

echo "making the stand-ins"
"$work/engine/usr/bin/mmdebstrap" --quiet --variant=apt --include=ca-certificates,netbase,tzdata bookworm "$work/base"
stand_in() {
  cp -al "$work/base" "$work/$1"
  rm -r "$work/$1/usr/local"
  conda "$work/$1/usr/local" --relocate-prefix /usr/local "${@:2}"
}
stand_in redis "redis-server=$(sed -n 's/.*image: redis://p' docker-compose.yml)"
stand_in postgres "postgresql=$(sed -n 's/.*image: postgres://p' docker-compose.yml)"
chroot "$work/postgres" useradd --system --uid 999 --home-dir /var/lib/postgresql postgres
install -d -o 999 -m 700 "$work/postgres/var/lib/postgresql/data"
install "$here/postgres_entrypoint.sh" "$work/postgres/usr/local/bin/entrypoint"
stand_in python "python=$(sed -n 's/^FROM python:\([0-9.]*\).*/\1/p' Dockerfile)" pip

# The build has no network, so the Python image carries what the Dockerfile asks of apt and pip.
python=$work/python
download "$python/srv/debs" "$python/var/lib/dpkg/status" $(sed -n 's/.*--no-install-recommends \([^\\&]*\).*/\1/p' Dockerfile)
(cd "$python/srv/debs" && dpkg-scanpackages . > Packages 2>/dev/null)
rm -f "$python/etc/apt/sources.list"
echo 'deb [trusted=yes] file:/srv/debs ./' > "$python/etc/apt/sources.list"
"$python/usr/local/bin/python" -m pip wheel -qq --wheel-dir "$python/srv/wheels" --requirement constraints.txt setuptools
printf '[global]\nno-index = true\nfind-links = /srv/wheels\n' > "$python/etc/pip.conf"
