#!/usr/bin/env bash
# Regenerates the Python stubs from the .proto:  proto/generate.sh [OUTPUT_FOLDER]
# It needs the dev extra. Stubs refuse a grpcio or protobuf older than the one that generated
# them, so keep pyproject.toml's lower bounds at least as high.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-$here/../.venv/bin/python}
out=${1:-$here}
PATH=$(dirname "$python"):$PATH "$python" -m grpc_tools.protoc -I"$here" \
  --python_out="$out" --grpc_python_out="$out" --mypy_out=quiet:"$out" --mypy_grpc_out=quiet:"$out" \
  "$here/rollbench/v1/runs.proto"
