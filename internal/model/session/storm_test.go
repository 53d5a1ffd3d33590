package session

import (
	"testing"
	"time"

	"rookery/jute"
)

func TestAStormOfResumesPutsOffExpiryByOneTimeoutAtMost(t *testing.T) {
	const slot, timeout, perSlot = 250 * time.Millisecond, 10 * time.Second, 20
	millis := int32(timeout.Milliseconds())
	for name, c := range map[string]struct {
		// live sessions resume one after another, and dead ones never do.
		live              int
		sameOneAgain      bool
		earliest, latest  time.Duration
		allLiveOnesRemain bool
	}{
		"a storm that is soon over changes nothing": {live: 10 * perSlot, earliest: timeout, latest: timeout + 3*slot, allLiveOnesRemain: true},
		"a storm longer than the timeout":           {live: 50 * perSlot, earliest: 50 * slot, latest: 70 * slot, allLiveOnesRemain: true},
		"a storm that goes on and on":               {live: 200 * perSlot, earliest: 2 * timeout, latest: 2*timeout + 4*slot},
		"one client in a loop is no storm":          {live: 200 * perSlot, sameOneAgain: true, earliest: timeout, latest: timeout + 3*slot},
	} {
		const dead jute.SessionID = -1
		tracker := NewTracker(slot)
		for id := dead; int(id) < c.live; id++ {
			tracker.Add(id, millis, Unclaimed)
		}
		var lasted time.Duration
		for resumed := 0; tracker.Has(dead); lasted += slot {
			for id := range jute.SessionID(resumed) {
				tracker.Touch(id, millis)
			}
			for range min(perSlot, c.live-resumed) {
				tracker.Resume(jute.SessionID(resumed), millis, Local)
				if !c.sameOneAgain {
					resumed++
				}
			}
			tracker.Advance(slot)
		}
		if lasted < c.earliest || lasted > c.latest || c.allLiveOnesRemain != (tracker.Len() == c.live) {
			t.Errorf("%s: the dead session lasted %v, and %d of %d others remain", name, lasted, tracker.Len(), c.live)
		}
	}
}
