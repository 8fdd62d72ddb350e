#!/usr/bin/env bash
# Runs a command with TEST_DATABASE_URL naming a throwaway Postgres server that has pgvector.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

if ! command -v micromamba >/dev/null; then
  echo "micromamba is needed to install Postgres and pgvector from conda-forge" >&2
  exit 1
fi

# Not under $TMPDIR, which the server's user may be unable to enter.
home=$(mktemp -d /tmp/countersign-postgres.XXXXXX)
prefix=$home/postgres
as_owner=()
server() { (cd "$home" && ${as_owner[@]+"${as_owner[@]}"} "$prefix/bin/$1" "${@:2}"); }
stop() {
  [ ! -f "$home/data/postmaster.pid" ] || server pg_ctl stop -D data -m immediate -s || true
  rm -rf "$home"
}
trap stop EXIT

# Only the downloads stay in the clone, which the server's user may also be unable to enter.
# An installation cannot be moved out of it later, since its path is written into the programs.
(umask 022 && CONDA_PKGS_DIRS=$root/.cache/conda micromamba create --yes --quiet \
  --prefix "$prefix" --channel conda-forge postgresql=18 pgvector)

password=$(node -p 'crypto.randomUUID()')
echo "$password" >"$home/password"

if [ "$(id -u)" = 0 ]; then
  # Postgres refuses to run as root.
  chown nobody "$home" "$home/password"
  as_owner=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

port=$(cd "$root" && node -e 'import("./src/cli/dev/loopback.ts").then(async (net) => console.log(`${await net.freePort()}`))')
server initdb -D data -U postgres --pwfile=password --auth=scram-sha-256 -E UTF8 --no-locale --no-sync >/dev/null
options="-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
if ! server pg_ctl start -D data -l log -o "$options" -s; then
  cat "$home/log" >&2
  exit 1
fi

TEST_DATABASE_URL="postgres://postgres:$password@127.0.0.1:$port/postgres" "$@"
