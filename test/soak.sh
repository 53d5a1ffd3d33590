#!/usr/bin/env bash
# Runs the tests at full size and with a new seed, for `make soak`. It goes on after a failure.
#
#	SEED          repeats an earlier run; the default is random
#	QUORUM_SEEDS  how many seeds the quorum's simulator runs, from SEED up
#	SERVER_SEEDS  how many the whole-server simulator runs
set -uo pipefail
cd "$(dirname "$0")/.." || exit

go=${GO:-go}
seed=${SEED:-$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')}
export ROOKERY_TEST_SOAK=1 ROOKERY_TEST_SEED=$seed GOFLAGS="${GOFLAGS:-} -count=1 -timeout=2h"
echo "== the seed is $seed; repeat this run with: make soak SEED=$seed"

failed=()
step() {
	echo "== $* (${SECONDS}s in)"
	"$@" || failed+=("$*")
}

step make test
step "$go" test ./quorum/zab/sim -run 'TestSimulation$' -seed "$seed" -seeds "${QUORUM_SEEDS:-50000}"
step "$go" test ./test/sim -run 'TestSimulation$' -seed "$seed" -seeds "${SERVER_SEEDS:-10000}"
step "$go" test -tags planted ./test/sim -run Planted
step make test-race
step make test-interop

if [ ${#failed[@]} -gt 0 ]; then
	printf "== failed with SEED=$seed: %s\n" "${failed[@]}"
	exit 1
fi
echo "== passed in ${SECONDS}s with SEED=$seed"
