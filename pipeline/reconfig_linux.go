package pipeline

import (
	"bytes"
	"time"

	"rookery/internal/auth"
	"rookery/jute"
)

// membership is kept to be written again into a tree that replaces this one. The replica's mu guards it.
type membership struct {
	configText    []byte
	configVersion jute.Zxid
}

func (r *replica) SetConfig(text []byte, version jute.Zxid) {
	r.mu.Lock()
	r.configText, r.configVersion = bytes.Clone(text), version
	r.mu.Unlock()
	r.writeConfig()
}

func (r *replica) writeConfig() {
	r.mu.Lock()
	text, version := r.configText, r.configVersion
	r.mu.Unlock()
	if text != nil {
		r.p.lock.Lock()
		defer r.p.lock.Unlock()
		r.p.tree.SetConfig(text, version, time.Now().UnixMilli())
	}
}

// sequenceReconfig adds the txn for a reconfig request to the batch. It needs the tree's read lock.
func (s *sequencer) sequenceReconfig(id jute.SessionID, r request, _ []auth.Identity, _ jute.Code) {
	out := s.beginTxn(id, jute.RequestHeader{Xid: r.Xid, Op: jute.OpError})
	s.endTxn(jute.AppendInt32(s.validator.header.Append(out), jute.ReconfigDisabled))
}
