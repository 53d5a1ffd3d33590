package ratelimit

import (
	"math/rand/v2"
	"sync"
	"time"

	"rookery/internal/scheduler"
)

// Handshake is what a connect request asks for.
type Handshake uint8

// The kinds of handshake, each with a weight of its own.
const (
	GlobalSession Handshake = iota
	LocalSession
	ResumedSession
	handshakeKinds
)

// ThrottleSettings are Java's connection_throttle_*.
type ThrottleSettings struct {
	// The bucket holds Tokens, and gains FillCount in every FillTime. With no Tokens there is no throttle.
	Tokens, FillCount int
	FillTime          time.Duration
	// With Weighted, a token is worth one global session, and the other kinds cost in proportion to their Weights.
	Weighted bool
	Weights  [handshakeKinds]int
	// Unless FreezeMillis is negative, some handshakes are also refused at random. That chance changes at most once in
	// so long. It rises while the bucket is empty, and falls while no more than DecreaseRatio of it is missing.
	FreezeMillis                              int
	DropIncrease, DropDecrease, DecreaseRatio float64
}

// resumesFirstFor is longer than a client waits before it tries again.
const resumesFirstFor = 2 * time.Second

// Throttle limits the rate of a server's handshakes. Any goroutine may use it.
type Throttle struct {
	settings ThrottleSettings

	mu                   sync.Mutex
	tokens, dropChance   float64
	filledAt, adjustedAt scheduler.Instant
	// Until resumesFirstUntil, new sessions leave half of the bucket to the resumes that have been refused.
	resumesFirstUntil scheduler.Instant
	random            *rand.Rand
}

// NewThrottle returns a Throttle with a full bucket.
func NewThrottle(settings ThrottleSettings, now scheduler.Instant, seed uint64) *Throttle {
	return &Throttle{settings: settings, tokens: float64(settings.Tokens), filledAt: now, adjustedAt: now, random: rand.New(rand.NewPCG(seed, 0))}
}

// Allow takes the tokens for one handshake, or reports that it must be refused.
func (t *Throttle) Allow(kind Handshake, now scheduler.Instant) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, size := &t.settings, float64(t.settings.Tokens)
	now = max(now, t.filledAt) // Each reactor has read the clock for itself.
	t.tokens = min(size, t.tokens+float64(now-t.filledAt)*float64(s.FillCount)/float64(s.FillTime))
	t.filledAt = now

	cost := 1.0
	if s.Weighted {
		cost = float64(s.weight(kind)) / float64(s.weight(GlobalSession))
	}
	t.adjustDropChance(now, cost)
	needed := cost
	if kind != ResumedSession && now < t.resumesFirstUntil {
		needed += size / 2
	}
	// A full bucket always serves, so that no handshake is too dear for ever.
	if t.tokens >= min(needed, size) && t.random.Float64() >= t.dropChance {
		t.tokens -= cost
		return true
	}
	if kind == ResumedSession {
		t.resumesFirstUntil = now + resumesFirstFor
	}
	return false
}

// weight is at least that of a local session, as in Java.
func (s *ThrottleSettings) weight(kind Handshake) int {
	return max(s.Weights[kind], s.Weights[LocalSession])
}

func (t *Throttle) adjustDropChance(now scheduler.Instant, cost float64) {
	s, size := &t.settings, float64(t.settings.Tokens)
	if s.FreezeMillis < 0 || now-t.adjustedAt <= time.Duration(s.FreezeMillis)*time.Millisecond {
		return
	}
	t.adjustedAt = now
	switch {
	case t.tokens < min(cost, size):
		t.dropChance = min(t.dropChance+s.DropIncrease, 1)
	case size-t.tokens <= size*s.DecreaseRatio:
		t.dropChance = max(t.dropChance-s.DropDecrease, 0)
	}
}
