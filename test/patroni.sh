#!/usr/bin/env bash
# Runs Debian's Patroni and PostgreSQL on three Rookery servers, all on loopback.
# Patroni must elect a primary, keep it when Rookery's leader dies, and replace it when it dies itself.
#
#	test/patroni.sh
#
# It uses twenty ports from FIRST_PORT (default 29400). The logs of a failed run are kept.
set -euo pipefail
cd "$(dirname "$0")/.."

test/install-peers.sh patroni postgresql python3-kazoo
first=${FIRST_PORT:-29400}
postgres_bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -1)
work=$(mktemp -d)
"${GO:-go}" build -o "$work/rookery" ./cmd/rookery
cd "$work"

# PostgreSQL refuses to run as root.
as_user=()
if [ "$(id -u)" -eq 0 ]; then
	chown postgres "$work"
	as_user=(setpriv --reuid postgres --regid postgres --init-groups env HOME="$work")
fi

declare -a rookery_pid patroni_pid
client_port() { echo $((first + $1)); }
postgres_port() { echo $((first + 10 + $1)); }

start_rookery() {
	./rookery serve "zoo$1.cfg" >>"rookery$1.log" 2>&1 &
	rookery_pid[$1]=$!
}

start_patroni() {
	"${as_user[@]}" patroni "patroni$1.yml" >>"patroni$1.log" 2>&1 &
	patroni_pid[$1]=$!
}

# crash_database kills a member as a power cut would, so that it cannot give up its lock.
crash_database() {
	kill -KILL "${patroni_pid[$1]}"
	wait "${patroni_pid[$1]}" 2>/dev/null || true
	unset "patroni_pid[$1]"
	[ ! -f "postgres$1/postmaster.pid" ] || "${as_user[@]}" "$postgres_bin/pg_ctl" stop -s -m immediate -D "postgres$1"
}

finish() {
	local status=$? n
	set +e
	for n in "${!patroni_pid[@]}"; do crash_database "$n"; done
	kill "${rookery_pid[@]}"
	wait
	if [ $status -eq 0 ]; then rm -rf "$work"; else echo "failed; the logs are in $work"; fi
}
trap finish EXIT

# await WHAT COMMAND... repeats the command until it succeeds.
await() {
	local what=$1 deadline=$((SECONDS + 120))
	shift
	until "$@" 2>/dev/null; do
		[ $SECONDS -lt $deadline ] || { echo "gave up waiting for $what" && exit 1; }
		sleep 0.2
	done
	echo "${SECONDS}s: $what"
}

sql() { "$postgres_bin/psql" -XqAt -h 127.0.0.1 -p "$(postgres_port "$1")" -U postgres -c "$2"; }
answers() { [ "$(sql "$1" "$2")" = "$3" ]; }

# find_primary sets primary and replica, if exactly one member takes writes.
find_primary() {
	local n found=()
	for n in 1 2; do
		if answers "$n" 'select pg_is_in_recovery()' f; then found+=("$n"); fi
	done
	[ ${#found[@]} -eq 1 ] && primary=${found[0]} replica=$((3 - found[0]))
}

# find_leader sets leader to Rookery's.
find_leader() {
	for leader in "${!rookery_pid[@]}"; do
		if (exec 3<>"/dev/tcp/127.0.0.1/$(client_port "$leader")" && printf srvr >&3 && grep -q 'Mode: leader' <&3); then return; fi
	done
	return 1
}

renewals() { grep -c 'the leader with the lock' "patroni$primary.log"; }
renewed() { [ "$(renewals)" -ge "$1" ]; }

for n in 1 2 3; do
	mkdir "data$n"
	echo "$n" >"data$n/myid"
	{
		printf '%s\n' "dataDir=data$n" clientPortAddress=127.0.0.1 "clientPort=$(client_port "$n")" tickTime=2000 initLimit=10 syncLimit=5 admin.enableServer=false
		for peer in 1 2 3; do echo "server.$peer=127.0.0.1:$((first + 3 + peer)):$((first + 6 + peer))"; done
	} >"zoo$n.cfg"
	start_rookery "$n"
done
await "Rookery has a leader" find_leader

for n in 1 2; do
	cat >"patroni$n.yml" <<EOF
scope: rookery
name: member$n
zookeeper:
  hosts: [127.0.0.1:$(client_port 1), 127.0.0.1:$(client_port 2), 127.0.0.1:$(client_port 3)]
restapi: {listen: "127.0.0.1:$((first + 13 + n))", connect_address: "127.0.0.1:$((first + 13 + n))"}
watchdog: {mode: "off"}
bootstrap:
  dcs: {ttl: 20, loop_wait: 1, retry_timeout: 8}
  initdb: [no-sync]
  pg_hba: [host all all 127.0.0.1/32 trust, host replication all 127.0.0.1/32 trust]
postgresql:
  listen: 127.0.0.1:$(postgres_port "$n")
  connect_address: 127.0.0.1:$(postgres_port "$n")
  bin_dir: $postgres_bin
  data_dir: $work/postgres$n
  pgpass: $work/pgpass$n
  parameters: {unix_socket_directories: $work}
  authentication:
    superuser: {username: postgres}
    replication: {username: replicator}
EOF
	start_patroni "$n"
done

await "Patroni has elected a primary" find_primary
sql "$primary" "create table notes (note text); insert into notes values ('first')"
await "the replica has the first row" answers "$replica" 'select count(*) from notes' 1

find_leader
kill -KILL "${rookery_pid[leader]}"
wait "${rookery_pid[leader]}" 2>/dev/null || true
await "the primary has kept its lock through the death of Rookery's leader" renewed $(($(renewals) + 5))
start_rookery "$leader"
if grep -i demot "patroni$primary.log"; then exit 1; fi
sql "$primary" "insert into notes values ('second')"
await "the replica has the second row" answers "$replica" 'select count(*) from notes' 2

crash_database "$primary"
await "the replica has become the primary" answers "$replica" 'select pg_is_in_recovery()' f
sql "$replica" "insert into notes values ('third')"
start_patroni "$primary"
await "the old primary follows it, and has every row" answers "$primary" 'select pg_is_in_recovery(), count(*) from notes' 't|3'
echo passed
