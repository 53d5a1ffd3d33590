package ratelimit

import (
	"fmt"
	"strconv"
	"sync"
	"time"

	"rookery/internal/scheduler"
)

const (
	// MaxLimits bounds a server's limits, since every request is compared with each.
	MaxLimits = 64
	maxRate   = 10_000_000
	// burst is how much unused time a limit keeps. A waiting connection is woken up to 100 ms late, and makes that up.
	burst = 250 * time.Millisecond
)

// Rule limits the requests of a Target, all together, to Rate a second.
type Rule struct {
	Target Target
	Rate   int
}

// ParseRate takes a number of requests a second.
func ParseRate(text string) (int, error) {
	rate, err := strconv.Atoi(text)
	if err != nil || rate < 1 || rate > maxRate {
		return 0, fmt.Errorf("the rate is a whole number of requests a second, from 1 to %d, not %.64q", maxRate, text)
	}
	return rate, nil
}

// Limit is a Rule in force. Any goroutine may call Reserve.
type Limit struct {
	Rule

	mu sync.Mutex
	// next is the first turn that nobody has.
	next scheduler.Instant
}

// Reserve gives a request its turn, which is in the past if it need not wait. No turn is later than
// latest: a request that would wait longer goes then, beyond the rate, and takes no turn from others.
func (l *Limit) Reserve(now, latest scheduler.Instant) scheduler.Instant {
	l.mu.Lock()
	defer l.mu.Unlock()
	turn := max(l.next, now-burst)
	if turn > latest {
		return latest
	}
	l.next = turn + time.Second/time.Duration(l.Rate)
	return turn
}
