package scheduler

import (
	"testing"
	"testing/synctest"
	"time"
)

// The clock in a synctest bubble moves only when every goroutine waits, so these times are exact and cost nothing.
func TestWhenAWaitOnASystemSignalEnds(t *testing.T) {
	const s = time.Second
	type wait struct {
		raises         int
		deadline, ends Instant
	}
	for name, waits := range map[string][]wait{
		"a raise before the wait is kept":       {{1, Never, 0}},
		"many raises count as one":              {{3, Never, 0}, {0, s, s}},
		"each deadline comes":                   {{0, s, s}, {0, 3 * s, 3 * s}},
		"a deadline that has passed comes anew": {{0, s, s}, {0, s, s}, {0, 0, s}},
		"a deadline outlasts a raise":           {{1, s, 0}, {0, s, s}},
		"a deadline can be put off":             {{1, s, 0}, {0, 2 * s, 2 * s}},
		"or brought forward":                    {{1, 2 * s, 0}, {0, s, s}},
		"or withdrawn":                          {{1, s, 0}, {0, Never, time.Hour}},
		"and set again":                         {{1, s, 0}, {1, Never, 0}, {0, s, s}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var clock System
				signal, start := clock.NewSignal(), clock.Now()
				defer time.AfterFunc(time.Hour, signal.Raise).Stop()
				for i, w := range waits {
					for range w.raises {
						signal.Raise()
					}
					if w.deadline != Never {
						w.deadline += start
					}
					signal.Wait(w.deadline)
					if ended := clock.Now() - start; ended != w.ends {
						t.Errorf("wait %d ended after %v, want %v", i, ended, w.ends)
					}
				}
			})
		})
	}
}
