package ratelimit

import (
	"testing"
	"time"
)

func tenASecond() ThrottleSettings {
	return ThrottleSettings{Tokens: 6, FillCount: 1, FillTime: 100 * time.Millisecond, Weights: [...]int{4, 1, 2}, FreezeMillis: -1}
}

func allowed(t *Throttle, kind Handshake, now time.Duration, tries int) (count int) {
	for range tries {
		if t.Allow(kind, now) {
			count++
		}
	}
	return count
}

func TestAThrottleAllowsABurstAndThenItsRate(t *testing.T) {
	for name, c := range map[string]struct {
		weighted bool
		kind     Handshake
		perToken int
	}{
		"every kind costs a token":        {false, LocalSession, 1},
		"a token is one global session":   {true, GlobalSession, 1},
		"a resume costs by its weight":    {true, ResumedSession, 2},
		"and so does a new local session": {true, LocalSession, 4},
	} {
		settings := tenASecond()
		settings.Weighted = c.weighted
		throttle := NewThrottle(settings, 0, 1)
		got := [...]int{allowed(throttle, c.kind, 0, 99), allowed(throttle, c.kind, 300*time.Millisecond, 99), allowed(throttle, c.kind, time.Hour, 99)}
		if want := [...]int{6 * c.perToken, 3 * c.perToken, 6 * c.perToken}; got != want {
			t.Errorf("%s: allowed %v, want %v", name, got, want)
		}
	}
}

func TestResumesThatWereRefusedGetTheNextTokens(t *testing.T) {
	throttle := NewThrottle(tenASecond(), 0, 1)
	allowed(throttle, ResumedSession, 0, 7)
	later := 300 * time.Millisecond
	if fresh, resumed := allowed(throttle, GlobalSession, later, 9), allowed(throttle, ResumedSession, later, 9); fresh != 0 || resumed != 3 {
		t.Errorf("allowed %d new sessions and %d resumes, want 0 and 3", fresh, resumed)
	}
	if fresh := allowed(throttle, GlobalSession, later+resumesFirstFor, 9); fresh != 6 {
		t.Errorf("allowed %d new sessions after the storm, want 6", fresh)
	}
}

func TestTheChanceOfARandomRefusalFollowsTheBucket(t *testing.T) {
	settings := tenASecond()
	settings.FreezeMillis, settings.DropIncrease, settings.DropDecrease = 1, 0.5, 1
	throttle := NewThrottle(settings, 0, 1)
	for _, millis := range []time.Duration{0, 2, 4} {
		allowed(throttle, GlobalSession, millis*time.Millisecond, 9)
	}
	if got := allowed(throttle, GlobalSession, 300*time.Millisecond, 9); got != 0 {
		t.Errorf("allowed %d when the chance should have risen to 1", got)
	}
	if got := allowed(throttle, GlobalSession, time.Second, 9); got != 6 {
		t.Errorf("allowed %d when the full bucket should have ended the refusals", got)
	}
}
