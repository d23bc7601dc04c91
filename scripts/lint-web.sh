#!/usr/bin/env bash
# Runs the pinned ESLint and TypeScript checker on the dashboard's scripts, installing them first if they are not there.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=.ci/web
[[ $tools/node_modules/.package-lock.json -nt $tools/package-lock.json ]] || npm ci --prefix "$tools" --no-audit --no-fund

"$tools/node_modules/.bin/eslint" --config "$tools/eslint.config.js" internal/service/admin/web/js
"$tools/node_modules/.bin/tsc" --project "$tools"
