#!/usr/bin/env bash
# Installs the newest wheel in ~/rollbench/dist on a cluster node: install.sh [PACKAGE...]
set -euo pipefail
cd ~/rollbench

wheel=$(ls -t dist/rollbench-*.whl | head -n 1)
[[ -x venv/bin/pip ]] || "${PYTHON:-python3}" -m venv venv
# The constraints give every node the same Ray, which a cluster requires.
venv/bin/pip install --quiet --constraint constraints.txt "$wheel" "$@"
# A rebuilt wheel keeps its version number, so pip may have taken it as already installed.
venv/bin/pip install --quiet --force-reinstall --no-deps "$wheel"

# `ray exec` and `ray down` find `ray` only through ~/.bashrc.
line='source ~/rollbench/node/environment.sh'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >>~/.bashrc
