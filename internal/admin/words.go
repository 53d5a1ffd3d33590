package admin

import (
	"fmt"
	"slices"
	"strings"
)

// version leads with the ZooKeeper release whose behaviour Rookery has, since callers gate features on those digits.
const version = "3.9.5-rookery, built on 01/01/1970 00:00 GMT"

const notServing = "This ZooKeeper instance is not currently serving requests\n"

var words = []string{
	"conf", "cons", "crst", "dirs", "dump", "envi", "gtmk", "hash", "isro", "mntr",
	"ruok", "srst", "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
}

// IsWord reports whether word is one of ZooKeeper's four-letter commands.
func IsWord(word string) bool { return slices.Contains(words, word) }

// Answer returns the reply to a four-letter command. allowed is the whitelist's verdict.
func Answer(word string, allowed bool, current func() Status) string {
	if !allowed {
		return word + " is not executed because it is not in the whitelist.\n"
	}
	status := current()
	switch {
	case word == "ruok":
		return "imok"
	case word == "envi":
		return environment()
	case word == "isro" && status.Mode == "":
		return "null"
	case word == "isro" && status.Mode == ReadOnly:
		return "ro"
	case word == "isro":
		return "rw"
	case status.Mode == "":
		return notServing
	case word == "srvr":
		return status.srvr()
	case word == "mntr":
		return status.mntr()
	}
	return word + " is not executed because Rookery answers only ruok, isro, srvr, mntr and envi.\n"
}

func (s *Status) srvr() string {
	return fmt.Sprintf("Zookeeper version: %s\nLatency min/avg/max: %d/%.4f/%d\nReceived: %d\nSent: %d\n"+
		"Connections: %d\nOutstanding: %d\nZxid: %v\nMode: %s\nNode count: %d\n",
		version, s.fastest.Milliseconds(), s.averageMillis(), s.slowest.Milliseconds(), s.received, s.sent,
		s.Connections, s.Outstanding, s.Zxid, s.Mode, s.javaNodeCount())
}

// javaNodeCount counts the root twice, as Java does.
func (s *Status) javaNodeCount() int { return s.Nodes + 1 }

func (s *Status) mntr() string {
	var b strings.Builder
	fmt.Fprintf(&b, "zk_version\t%s\nzk_server_state\t%s\nzk_avg_latency\t%.4f\n", version, s.Mode, s.averageMillis())
	for _, metric := range []struct {
		name  string
		value int64
	}{
		{"min_latency", s.fastest.Milliseconds()},
		{"max_latency", s.slowest.Milliseconds()},
		{"packets_received", s.received},
		{"packets_sent", s.sent},
		{"num_alive_connections", int64(s.Connections)},
		{"outstanding_requests", s.Outstanding},
		{"znode_count", int64(s.javaNodeCount())},
		{"watch_count", s.Watches},
		{"digest_mismatches_count", s.DigestMismatches},
	} {
		fmt.Fprintf(&b, "zk_%s\t%d\n", metric.name, metric.value)
	}
	return b.String()
}
