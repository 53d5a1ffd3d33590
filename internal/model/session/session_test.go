package session

import (
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"rookery/jute"
)

// The expected bytes are from java.util.Random, seeded as ZooKeeper seeds it.
func TestPasswordMatchesJava(t *testing.T) {
	for id, want := range map[jute.SessionID]string{
		0x100000abcdef0001:  "76b39f6d54c3bc4f6ebe2fdff1198ecf",
		-0x7effffabcdef0001: "af8e54ff47fc82a31870ef413fdf0b36",
	} {
		var passwords Passwords
		got := passwords.Issue(id, passwords.ForNew())
		if hex.EncodeToString(got[:]) != want || passwords.Check(id, got[:]) != Java || passwords.Check(id+1, got[:]) != Invalid {
			t.Errorf("session %v has password %x, want %s", id, got, want)
		}
	}
}

func TestIDsCarryTheServerAndSkipThoseInUse(t *testing.T) {
	ids := NewIDs(200, time.UnixMilli(0x1234))
	if got := uint64(ids.Next(false)); got != 0xc800000012340001 {
		t.Errorf("first id is %#x", got)
	}
	inUse := ids.Next(false) + 1000
	ids.Avoid(inUse)
	ids.Avoid(inUse + 1<<56) // Another server's.
	if got := ids.Next(false); got != inUse+1 {
		t.Errorf("got %v, want %v", got, inUse+1)
	}
}

const slot = 100 * time.Millisecond

// lifetime returns how long a session lasts when time passes in steps.
func lifetime(tracker *Tracker, id jute.SessionID, step time.Duration) (elapsed time.Duration) {
	for elapsed = step; !slices.Contains(tracker.Advance(step), id); {
		elapsed += step
	}
	return elapsed
}

func TestSessionsExpireSoonAfterTheirTimeoutAndNeverBefore(t *testing.T) {
	for _, step := range []time.Duration{slot / 3, slot, 2 * slot} {
		tracker := NewTracker(slot)
		tracker.Add(1, 5000, Local)
		for range 200 {
			if expired := tracker.Advance(step); len(expired) > 0 || !tracker.Touch(1, 5000) {
				t.Fatal("a session expired although it was touched")
			}
		}
		tracker.Resume(1, 1050, Local)
		// The touch may have come just before the next step, whose time then passed before it.
		if got := lifetime(tracker, 1, step); got-step < 1050*time.Millisecond || got > 1050*time.Millisecond+4*slot {
			t.Errorf("in steps of %v, a session of 1050 ms lasted %v", step, got)
		}
		if tracker.Touch(1, 1050) || tracker.Len() > 0 {
			t.Error("an expired session is still known")
		}
	}
}

func TestAStalledServerExpiresNoOne(t *testing.T) {
	tracker := NewTracker(slot)
	tracker.Add(1, 1000, Local)
	if expired := tracker.Advance(time.Hour); len(expired) > 0 {
		t.Errorf("expired %v", expired)
	}
}

func TestOnlyTheLatestRouteMayWrite(t *testing.T) {
	tracker := NewTracker(slot)
	tracker.Add(1, 1000, Unclaimed)
	got := []jute.Code{tracker.Check(1, 7), tracker.Check(1, Local)}
	tracker.Resume(1, 1000, Local)
	got = append(got, tracker.Check(1, 7), tracker.Check(1, Local))
	tracker.Remove(1)
	got = append(got, tracker.Check(1, Local))
	if want := []jute.Code{jute.OK, jute.SessionMoved, jute.SessionMoved, jute.OK, jute.SessionExpired}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSessionsExpireInTheSameOrderInEveryRun(t *testing.T) {
	const sessions = 200
	run := func() (expired []jute.SessionID) {
		tracker := NewTracker(slot)
		for id := range jute.SessionID(sessions) {
			tracker.Add(id, 1000, Local)
		}
		for id := jute.SessionID(0); id < sessions; id += 4 {
			tracker.Remove(id)
			tracker.Touch(id+1, 500)
			tracker.Touch(id+2, 2000)
		}
		for range 30 {
			expired = append(expired, tracker.Advance(slot)...)
		}
		return expired
	}
	first, second := run(), run()
	if !slices.Equal(first, second) {
		t.Errorf("one run expired\n%v, and another\n%v", first, second)
	}
	var want []jute.SessionID
	for id := range jute.SessionID(sessions) {
		if id%4 != 0 {
			want = append(want, id)
		}
	}
	if got := slices.Sorted(slices.Values(first)); !slices.Equal(got, want) {
		t.Errorf("expired %v; want %v", got, want)
	}
}
