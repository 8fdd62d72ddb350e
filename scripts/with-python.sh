#!/usr/bin/env bash
# Runs a command with ruff, mypy and the oldest Python that the guard supports. The two libraries
# check the audit log from outside: its signatures, and its OTLP against the official schema.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
prefix=$root/.cache/python

packages=(python=3.10 ruff mypy cryptography opentelemetry-proto)

if [ "$(cat "$prefix/packages" 2>/dev/null)" != "${packages[*]}" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install Python, ruff and mypy from conda-forge" >&2
    exit 1
  fi
  CONDA_PKGS_DIRS=$root/.cache/conda micromamba create --yes --quiet \
    --prefix "$prefix" --channel conda-forge "${packages[@]}"
  echo "${packages[*]}" >"$prefix/packages"
fi

PATH=$prefix/bin:$PATH RUFF_CACHE_DIR=$root/.cache/ruff MYPY_CACHE_DIR=$root/.cache/mypy exec "$@"
