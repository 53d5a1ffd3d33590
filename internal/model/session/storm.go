package session

// A server that is lost, or an ensemble that restarts, can send more clients at the others than those can take within a
// timeout. The last of them wait in the listeners' backlogs, where no server sees them. What does show is that many
// sessions are being saved just before they would expire. While that lasts, a session that comes due waits for up to one
// more timeout. A client that only reconnects often is never near its expiry, and so cannot cause this.
const (
	// A session is saved if it is heard from in the last of this many parts of its timeout.
	lastPart = 4
	// A storm is that many saved within a window, and ends two windows after the last such. A window is longer than
	// the time between two reports of a learner, and than a client's pause between two attempts.
	savedInAStorm            = 64
	stormWindow   slotNumber = 8
	// reprieve is how soon a session that was spared is looked at again.
	reprieve slotNumber = 4
)

type storm struct {
	windowBegan, lastSeen slotNumber
	saved                 int
	isUnderWay            bool
}

func (s *storm) noteSaved(now slotNumber) {
	if now-s.windowBegan >= stormWindow {
		s.windowBegan, s.saved = now, 0
	}
	s.saved++
	if s.saved >= savedInAStorm {
		s.isUnderWay, s.lastSeen = true, now
	}
}

func (s *storm) advance(now slotNumber) {
	s.isUnderWay = s.isUnderWay && now-s.lastSeen <= 2*stormWindow
}
