package learn

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"rookery/internal/fourletter"
	"rookery/jute"
	"rookery/loadgen/monitor"
	"rookery/loadgen/wire"
)

// askTimeout bounds the four-letter commands to one server.
const askTimeout = 30 * time.Second

// counters are the sums of the servers' own counts at one time.
type counters struct {
	at                                           time.Time
	zxid                                         jute.Zxid
	received, sent, opened, connections, watches float64
	voters                                       float64
	hasMntr                                      bool
	// commands counts those that were sent for this reading, which the servers count among their requests.
	commands float64
}

func readCounters(ctx context.Context, dialer *wire.Dialer) (c counters, err error) {
	c.hasMntr = true
	for _, address := range dialer.Servers {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		mntr, allowed := monitor.Mntr(ctx, address, dialer.TLS)
		srvr, zxid := monitor.Srvr(ctx, address, dialer.TLS)
		cancel()
		if srvr.Mode == "" {
			return c, fmt.Errorf("%s does not answer srvr as a server in service; leave it out of --servers if it is down", address)
		}
		c.at, c.zxid, c.hasMntr, c.commands = time.Now(), max(c.zxid, jute.Zxid(zxid)), c.hasMntr && allowed, c.commands+2
		c.received += srvr.Values["packets_received"]
		c.sent += srvr.Values["packets_sent"]
		c.connections += max(srvr.Values["num_alive_connections"]-1, 0) // One is that of the command.
		c.watches += mntr.Values["watch_count"]
		c.voters = max(c.voters, mntr.Values["quorum_size"])
		// Rookery counts the sessions that end, and Java the handshakes. In a steady state those are as many.
		c.opened += max(mntr.Values["rookery_disconnects_total_session_ended"], mntr.Values["connection_request_count"])
	}
	return c, nil
}

var sessionInCons = regexp.MustCompile(`lop=(\w+),.*to=(\d+)`)

// countPings estimates the pings a second, which servers count as requests.
// A session whose last request was a ping is idle, and sends one every third of its timeout.
func countPings(ctx context.Context, dialer *wire.Dialer) (perSecond float64, known bool) {
	for _, address := range dialer.Servers {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		answer, err := fourletter.Ask(ctx, address, "cons", dialer.TLS)
		srvr, _ := monitor.Srvr(ctx, address, dialer.TLS)
		cancel()
		if err != nil || strings.Contains(answer, "whitelist") {
			return 0, false
		}
		// A long answer is cut short, and its first part then stands for the whole.
		scale := max(srvr.Values["num_alive_connections"]/float64(max(strings.Count(answer, "queued="), 1)), 1)
		for _, match := range sessionInCons.FindAllStringSubmatch(answer, -1) {
			if timeout, _ := strconv.ParseFloat(match[2], 64); match[1] == "PING" && timeout > 0 { // It is all digits.
				perSecond += scale * 3000 / timeout
			}
		}
	}
	return perSecond, true
}
