package main

import "github.com/spf13/pflag"

// adminActions is the command's side of `rookery admin`. The other side is the table in server/actions.go.
var adminActions = []adminAction{
	{
		use:   "step-down [SUCCESSOR]",
		short: "Have the leader hand over to a follower",
		long: "Have the leader hand over to the follower with this id, or to one that is up to date. " +
			"Clients keep their connections, and their requests are answered.",
		example:   "  rookery admin step-down --config zoo.cfg\n  rookery admin step-down 2 --config zoo.cfg",
		oneServer: true,
	},
	{
		use:   "drain",
		short: "Send a member's clients to the other members",
		long: "Have a member fail /ready, take no clients, and close each connection once its requests are answered. " +
			"The command waits for the last. The member goes on voting, and stays drained until undrain or a restart.",
		example:   "  rookery admin drain --rate 200 --config zoo.cfg",
		flags:     rateFlag,
		oneServer: true, takesLong: true,
	},
	{
		use:   "undrain",
		short: "Have a member take clients again",
		long:  "End a drain, or this member's part in a rebalance.",
	},
	{
		use:   "rebalance",
		short: "Even out the connections of an ensemble",
		long: "Have every member close the connections that it has beyond its share, as a drain does. " +
			"Ask any one member, such as the one that has just come back.",
		example:   "  rookery admin rebalance --config zoo.cfg",
		flags:     rateFlag,
		oneServer: true,
	},
	{
		use:     "log-level [LEVEL]",
		short:   "Show the log level, or set it until the next restart",
		long:    "Show the log level, or set it to debug, info, warn or error until the next restart.",
		example: "  rookery admin log-level debug --config zoo.cfg",
	},
	{
		use:   "close-session SESSION",
		short: "End a session, given by its id or by the path of one of its ephemerals",
		long: `End a session as if it had expired, on whichever server its client is. Give its id, or the
path of one of its ephemerals. Its locks pass on at once, and its client learns of that only afterwards.`,
		example:   "  rookery admin close-session /locks/db/lock-0000000007 --config zoo.cfg",
		oneServer: true,
	},
	{
		use:   "disconnect TARGET",
		short: "Close the connections of an address, an identity or a session",
		long: `Close a target's connections to this server. Their sessions live on, and their clients connect again.
A target is an address, a range such as 10.0.0.0/24, digest:NAME, sasl:NAME, x509:NAME or a session's id.`,
		example: "  rookery admin disconnect 10.0.3.7 --config zoo.cfg",
	},
	{
		use:   "slow [TARGET] [RATE]",
		short: "Show the rate limits, or set one until the next restart",
		long: `Limit a target's requests on this server, all together, to RATE a second. The rate "off" lifts the limit.
Requests beyond the rate wait their turn. None fails, and no session expires.
A target is an address, a range such as 10.0.0.0/24, digest:NAME, sasl:NAME, x509:NAME, a session's id,
or the path of a subtree. To keep a limit, put rookery.rateLimit.NAME=RATE TARGET in zoo.cfg.`,
		example: "  rookery admin slow 10.0.3.7 100 --config zoo.cfg\n  rookery admin slow /jobs off --server zk1,zk2,zk3 --digest-user super",
	},
	{
		use:     "limit [NAME] [VALUE]",
		short:   "Show the limits that can change without a restart, or set one until the next",
		example: "  rookery admin limit maxClientCnxns 500 --config zoo.cfg",
	},
}

func rateFlag(flags *pflag.FlagSet) {
	flags.Int("rate", 0, "connections that a member closes in a second (default: its rookery.drainRate)")
}
