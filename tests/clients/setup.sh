#!/usr/bin/env bash
# Installs the official SDKs and validators that the programs in programs/ use.
set -euo pipefail
cd "$(dirname "$0")"

# The optional packages contain Claude Code's executable, which the tests do not use.
npm install --silent --no-package-lock --no-audit --omit=optional
# The ATIF validator requires Python 3.12.
uv venv --quiet --clear --python '>=3.12'
uv pip install --quiet --python .venv --requirements requirements.txt
