#!/bin/bash
# The stand-in's entrypoint. It does what the official image documents for POSTGRES_DB and POSTGRES_PASSWORD.
set -eu
[ "$(id -u)" != 0 ] || exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
if [ ! -e "$PGDATA/PG_VERSION" ]; then
  initdb --encoding UTF8 --pwfile <(echo "$POSTGRES_PASSWORD")
  echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
  echo "listen_addresses = '*'" >> "$PGDATA/postgresql.conf"
  pg_ctl start --options "-c listen_addresses=''"
  createdb "$POSTGRES_DB"
  pg_ctl stop
fi
exec "$@"
