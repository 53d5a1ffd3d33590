package config

import (
	"math"
	"time"

	"rookery/internal/security/auth"
)

// Limits bound what clients can make a server hold. Those without InAll apply
// to one connection. All are positive.
type Limits struct {
	HandshakeTimeout                    time.Duration
	MaxUnsentBytes, MaxUnsentBytesInAll int
	// MaxUnfinishedBytesInAll is at least twice MaxBuffer.
	MaxUnfinishedBytesInAll                       int
	MaxRequestsInFlight, MaxRequestsInFlightInAll int
	MaxWatchBytes                                 int
	// MaxIdentities is enforced by auth.Authority.
	MaxIdentities int
	// MaxTLSHandshakes is how many may be under way on the whole server.
	MaxTLSHandshakes int
	// DrainRate is how many connections a drain or a rebalance closes in a second. DrainTime bounds the drain before a stop.
	DrainRate int
	DrainTime time.Duration
	// MaxMemoryBytes is the whole server's budget. It alone may be zero, which asks for the default.
	MaxMemoryBytes int
}

const (
	// leastByteLimit catches a number that was meant in MiB.
	leastByteLimit = 64 << 10
	leastMemory    = 64 << 20
	// mostByteLimit is low enough that a sum of limits cannot overflow.
	mostByteLimit = math.MaxInt >> 4
)

func limitKeys() []key {
	size := func(to field[int]) applier { return number(leastByteLimit, mostByteLimit, to) }
	count := func(to field[int]) applier { return number(1, maxInt, to) }
	return []key{
		{"rookery.handshakeTimeoutMs", "10000", eitherFlag, millis(1, func(r *reader) *time.Duration { return &r.Limits.HandshakeTimeout })},
		{"rookery.maxUnsentBytes", "67108864", eitherFlag, size(func(r *reader) *int { return &r.Limits.MaxUnsentBytes })},
		{"rookery.maxUnsentBytesInAll", "67108864", eitherFlag, size(func(r *reader) *int { return &r.Limits.MaxUnsentBytesInAll })},
		{"rookery.maxUnfinishedBytesInAll", "33554432", eitherFlag, size(func(r *reader) *int { return &r.Limits.MaxUnfinishedBytesInAll })},
		{"rookery.maxRequestsInFlight", "4096", eitherFlag, count(func(r *reader) *int { return &r.Limits.MaxRequestsInFlight })},
		{"rookery.maxRequestsInFlightInAll", "65536", eitherFlag, count(func(r *reader) *int { return &r.Limits.MaxRequestsInFlightInAll })},
		{"rookery.maxWatchBytes", "268435456", eitherFlag, size(func(r *reader) *int { return &r.Limits.MaxWatchBytes })},
		{"rookery.maxMemoryBytes", "", eitherFlag, number(leastMemory, mostByteLimit, func(r *reader) *int { return &r.Limits.MaxMemoryBytes })},
		{"rookery.maxIdentities", "1024", eitherFlag, number(auth.LeastMaxIdentities, auth.MostMaxIdentities, func(r *reader) *int { return &r.Limits.MaxIdentities })},
		{"rookery.drainRate", "1000", eitherFlag, count(func(r *reader) *int { return &r.Limits.DrainRate })},
		{"rookery.drainTimeMs", "5000", eitherFlag, millis(1, func(r *reader) *time.Duration { return &r.Limits.DrainTime })},
		{"rookery.maxTLSHandshakes", "1024", eitherFlag, count(func(r *reader) *int { return &r.Limits.MaxTLSHandshakes })},
	}
}

func (r *reader) finishLimits() error {
	r.Auth.MaxIdentities = r.Limits.MaxIdentities
	if least := 2 * r.MaxBuffer; r.Limits.MaxUnfinishedBytesInAll < least {
		if s, set := r.settings["rookery.maxUnfinishedBytesInAll"]; set {
			r.warnf("%v is less than twice jute.maxbuffer; using %d", s, least)
		}
		r.Limits.MaxUnfinishedBytesInAll = least
	}
	return nil
}
