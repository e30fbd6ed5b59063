#!/usr/bin/env bash
# Installs the official MCP SDKs, on which the test servers in servers/ are built.
set -euo pipefail
cd "$(dirname "$0")"

npm install --silent --no-package-lock --no-audit
uv venv --quiet --clear --python '>=3.12'
uv pip install --quiet --python .venv --requirements requirements.txt
