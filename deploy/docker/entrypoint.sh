#!/bin/sh
# Serves with the official ZooKeeper image's ZOO_* variables. With arguments, runs them instead.
# As in that image, a zoo.cfg or myid that exists is left as it is.
set -euf
[ $# -eq 0 ] || exec "$@"

config=${ZOO_CONF_DIR:-/conf}/zoo.cfg
data=${ZOO_DATA_DIR:-/data}

if [ ! -f "$config" ]; then
	# Three lines are written only when asked for. Even at its default, a line would overrule
	# a flag in JVMFLAGS, and purgeInterval=0 would forbid the purge of a disk that is filling.
	# shellcheck disable=SC2086 # The last two variables hold one line in each word.
	printf '%s\n' \
		"dataDir=$data" \
		"dataLogDir=${ZOO_DATA_LOG_DIR:-/datalog}" \
		"tickTime=${ZOO_TICK_TIME:-2000}" \
		"initLimit=${ZOO_INIT_LIMIT:-5}" \
		"syncLimit=${ZOO_SYNC_LIMIT:-2}" \
		"autopurge.snapRetainCount=${ZOO_AUTOPURGE_SNAPRETAINCOUNT:-3}" \
		${ZOO_AUTOPURGE_PURGEINTERVAL:+"autopurge.purgeInterval=$ZOO_AUTOPURGE_PURGEINTERVAL"} \
		"maxClientCnxns=${ZOO_MAX_CLIENT_CNXNS:-60}" \
		"standaloneEnabled=${ZOO_STANDALONE_ENABLED:-true}" \
		${ZOO_ADMINSERVER_ENABLED:+"admin.enableServer=$ZOO_ADMINSERVER_ENABLED"} \
		${ZOO_4LW_COMMANDS_WHITELIST:+"4lw.commands.whitelist=$ZOO_4LW_COMMANDS_WHITELIST"} \
		${ZOO_SERVERS:-server.1=localhost:2888:3888;2181} \
		${ZOO_CFG_EXTRA:-} >"$config"
fi
[ -f "$data/myid" ] || echo "${ZOO_MY_ID:-1}" >"$data/myid"

exec rookery serve "$config"
