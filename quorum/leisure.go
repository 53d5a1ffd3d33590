package quorum

import (
	"bufio"
	"sync/atomic"
	"time"

	"rookery/jute"
)

// leisure is the time for which nothing waits for this server, so that it may install
// a leader's snapshot slowly and spare a disk that it shares. The state machine is deaf
// during an install, so whoever has urgent news for it ends the leisure.
type leisure struct {
	// until is nil when there is none.
	until atomic.Pointer[time.Time]
}

func (l *leisure) end() { l.until.Store(nil) }

func (p *Peer) hasLeisure() bool {
	until := p.leisure.until.Load()
	return until != nil && time.Now().Before(*until) && p.leaving.Err() == nil
}

// receiveSnapshot counts the leisure from the snapshot's first byte, so a tree that needs most of initLimit gets none.
func (p *Peer) receiveSnapshot(zxid jute.Zxid, from *bufio.Reader) (install func() error, err error) {
	o := &p.options
	// A leader that has committed in its own epoch has a quorum without this server.
	if accepted, _ := o.Replica.Epochs(); zxid.Epoch() == accepted && zxid.Counter() > 0 {
		// It also ends before the others would notice a frozen leader and want this server's vote.
		p.leisure.until.Store(new(time.Now().Add(min(time.Duration(o.InitLimit)*o.Tick/4, time.Duration(o.SyncLimit)*o.Tick/2))))
	} else {
		p.leisure.end()
	}
	return o.Replica.Receive(zxid, from)
}
