#!/usr/bin/env bash
# Runs kazoo's own tests, from Debian's package, on Java ZooKeeper and on Rookery.
# It fails unless every test that passes on Java passes on Rookery.
#
#	test/kazoo-suite.sh [PIECE...]
#
# A piece is a file of kazoo's tests, or a part of one: test_lock.py, test_client.py::TestReconfig.
# The default is every file. JOBS ensembles run at once. The logs of a failed run are kept.
#
# The suite binds fixed ports on all interfaces and dials made-up hosts, so each
# piece runs in a network namespace that has only loopback. That needs root.
set -euo pipefail
cd "$(dirname "$0")/.."

suite=/usr/lib/python3/dist-packages/kazoo/tests
test/install-peers.sh zookeeper libslf4j-java iproute2 python3-kazoo python3-pure-sasl \
	python3-pytest python3-mock python3-gevent python3-eventlet python3-objgraph
if [ $# -eq 0 ]; then
	files=("$suite"/test_*.py)
	set -- "${files[@]##*/}"
fi

work=$(mktemp -d)
trap 'echo "the logs are in $work"' EXIT
mkdir "$work/java" "$work/rookery"
"${GO:-go}" build -o "$work/server" ./cmd/rookery

# kazoo starts each server as `java FLAG... CLASS zoo.cfg`.
cat >"$work/java/java" <<'EOF'
#!/bin/sh
exec /usr/bin/java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Dzookeeper.admin.enableServer=false "$@"
EOF
cat >"$work/rookery/java" <<'EOF'
#!/bin/sh
export JVMFLAGS= SERVER_JVMFLAGS=
for argument; do
	case $argument in -D*) SERVER_JVMFLAGS="$SERVER_JVMFLAGS $argument" ;; esac
done
exec "${0%/*}/../server" serve "$argument"
EOF
chmod +x "$work"/*/java

# run KIND PIECE leaves the outcomes in results.xml, in a folder of its own.
run() {
	local dir="$work/$1/$2" version=3.8.0
	[ "$1" = java ] || version=3.9.5
	mkdir "$dir"
	cd "$dir"
	# The namespace of processes takes a piece's servers with it, however it ends.
	PATH="$work/$1:$PATH" TMPDIR="$dir" PYTHONDONTWRITEBYTECODE=1 ZOOKEEPER_VERSION=$version \
		ZOOKEEPER_CLASSPATH=/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar \
		setpriv --pdeathsig KILL unshare --net --pid --fork --kill-child sh -c 'ip link set lo up && timeout 900 "$@"' sh \
		/usr/bin/python3 -m pytest -v -p no:cacheprovider --rootdir="$suite" --junitxml=results.xml "$suite/$2" >log 2>&1 || true
	echo "$1 $2: $(grep -E '^=+ .* in [0-9.]+s' log | tr -d =)"
}

for piece; do
	for kind in java rookery; do
		while [ "$(jobs -rp | wc -l)" -ge "${JOBS:-4}" ]; do wait -n; done
		run "$kind" "$piece" &
	done
done
wait

/usr/bin/python3 - "$work" "$@" <<'EOF'
import collections, sys
from xml.etree import ElementTree

work, pieces = sys.argv[1], sys.argv[2:]

def outcomes(kind):
    found = {}
    for piece in pieces:
        for case in ElementTree.parse(f"{work}/{kind}/{piece}/results.xml").iter("testcase"):
            bad = [tag for tag in ("failure", "error", "skipped") if case.find(tag) is not None]
            found[case.get("classname") + "." + case.get("name")] = bad[0] if bad else "passed"
    print(kind, dict(collections.Counter(found.values())))
    return found

java, rookery = outcomes("java"), outcomes("rookery")
for name in sorted(java.keys() | rookery.keys()):
    if not java.get(name) == rookery.get(name) == "passed":
        print(f"{name}: Java {java.get(name)}, Rookery {rookery.get(name)}")
reference = [name for name in java if java[name] == "passed"]
agreed = [name for name in reference if rookery.get(name) == "passed"]
print(f"Rookery passes {len(agreed)} of the {len(reference)} tests that Java passes")
sys.exit(not reference or agreed != reference)
EOF
trap 'rm -rf "$work"' EXIT
