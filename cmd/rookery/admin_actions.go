package main

// adminActions is the command's side of `rookery admin`. The other side is the table in server/actions.go.
var adminActions = []adminAction{
	{
		use:     "log-level [LEVEL]",
		short:   "Show the log level, or set it until the next restart",
		long:    "Show the log level, or set it to debug, info, warn or error until the next restart.",
		example: "  rookery admin log-level debug --config zoo.cfg",
	},
}
