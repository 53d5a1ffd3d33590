#!/usr/bin/env bash
# Runs the tests that the interop build tag adds, and not again those of `make test`. Arguments go to `go test`.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each test runs several JVMs, and waits for them about half of the time.
run() { "${GO:-go}" test -tags interop -vet=off -timeout 30m -p 2 -parallel 3 "$@"; }

files=$(grep -rlE '^//go:build .*\binterop\b' --include='*_test.go' .)
tests=$(xargs sed -nE 's/^func (Test\w+)\(t \*testing\.T\).*/\1/p' <<<"$files" | paste -sd'|')
mapfile -t packages < <(xargs -n1 dirname <<<"$files" | sort -u)

log=$(mktemp)
trap 'rm -f "$log"' EXIT
if run -run "^($tests)\$" "$@" ./test/interop ./test/differential "${packages[@]}" | tee "$log"; then exit 0; fi

# Some differential subtests run Java alone, as the reference for Rookery. No Rookery server takes part in them, so
# a failure there may be a race inside Java, and they get a second chance. A failure of any other test is final.
if grep -E $'^FAIL\t' "$log" | grep -qv $'^FAIL\trookery/test/differential\t' || grep -qE '^(panic|fatal error): ' "$log"; then exit 1; fi
mapfile -t failed < <(sed -nE 's/^ *--- FAIL: ([^ ]+) .*/\1/p' "$log")
again=()
for name in "${failed[@]}"; do
	case " ${failed[*]}" in *" $name/"*) continue ;; esac # It failed because a subtest did.
	case $name in
	TestScriptsPassOnBothKinds/java_alone/* | TestScriptsPassOnBothKinds/java_follows_java/*) again+=("$name") ;;
	TestReconfigsGoAsInJava/*/java | TestGroupsAndWeightsMakeJavasQuorums/java) again+=("${name%/java}") ;;
	*) exit 1 ;;
	esac
done
[ ${#again[@]} -gt 0 ]
for name in "${again[@]}"; do
	echo "Java failed with no Rookery server involved; running $name once more"
	run -v -run "^${name//\//\$/^}\$" "$@" ./test/differential | tee "$log"
	grep -qF -- "--- PASS: $name " "$log"
done
