#!/usr/bin/env bash
# Runs the tests that the interop build tag adds, and not again those of `make test`.
set -euo pipefail
cd "$(dirname "$0")/.."

files=$(grep -rlE '^//go:build .*\binterop\b' --include='*_test.go' .)
tests=$(xargs sed -nE 's/^func (Test\w+)\(t \*testing\.T\).*/\1/p' <<<"$files" | paste -sd'|')
xargs -n1 dirname <<<"$files" | sort -u | xargs "${GO:-go}" test -tags interop -vet=off -timeout 15m -run "^($tests)\$" "$@"
