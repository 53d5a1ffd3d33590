package sim

import (
	"fmt"

	"rookery/jute"
	"rookery/quorum/wire"
)

// javaRules checks that what one end of a link sends would not upset a Java peer.
type javaRules struct {
	// Of a leader: the proposals from oldestOpen to proposed have had no COMMIT.
	oldestOpen, proposed jute.Zxid
	announced, upToDate  bool
	// Of a learner.
	awaitsNewLeader bool
	acknowledged    jute.Zxid
}

func (r *javaRules) check(far *end, m *wire.Message) error {
	if r.awaitsNewLeader && (m.Type != wire.Ack || m.Zxid.Counter() != 0) {
		return fmt.Errorf("%v %v before the ACK of NEWLEADER", m.Type, m.Zxid)
	}
	r.awaitsNewLeader = m.Type == wire.AckEpoch
	switch m.Type {
	case wire.Proposal:
		if r.oldestOpen == 0 {
			r.oldestOpen = m.First
		}
		r.proposed = m.Zxid
	case wire.CommitAndActivate:
		if !r.upToDate {
			return fmt.Errorf("%v before UPTODATE, where Java may miss it", m.Type)
		}
		return r.check(far, &wire.Message{Type: wire.Commit, First: m.Zxid, Zxid: m.Zxid})
	case wire.Commit:
		if m.First != r.oldestOpen || m.Zxid > r.proposed || m.First.Epoch() != m.Zxid.Epoch() {
			return fmt.Errorf("COMMIT of %v to %v, but the open proposals are %v to %v", m.First, m.Zxid, r.oldestOpen, r.proposed)
		}
		r.oldestOpen = m.Zxid + 1
		if m.Zxid == r.proposed {
			r.oldestOpen = 0
		}
	case wire.NewLeader:
		r.announced = true
		if r.oldestOpen != 0 {
			return fmt.Errorf("NEWLEADER while %v is open", r.oldestOpen)
		}
	case wire.UpToDate:
		r.upToDate = true
	case wire.Sync:
		if !r.upToDate {
			return fmt.Errorf("%v before UPTODATE", m.Type)
		}
	case wire.Ping:
		if !r.announced && m.Data == nil {
			return fmt.Errorf("%v before NEWLEADER, or with null data", m.Type)
		}
	case wire.Ack:
		if m.Zxid.Counter() == 0 {
			break
		}
		if (r.acknowledged != 0 && m.First != r.acknowledged+1) || m.Zxid > far.java.proposed {
			return fmt.Errorf("ACK of %v to %v after %v, with %v proposed", m.First, m.Zxid, r.acknowledged, far.java.proposed)
		}
		r.acknowledged = m.Zxid
	}
	return nil
}
