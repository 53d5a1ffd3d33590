package script

import (
	"bytes"
	"fmt"
	"strconv"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
)

// write is a change that has been sent, alone or in a multi.
type write struct {
	place *place
	// key is the one that is set or checked, or the one beside which a znode is created or deleted.
	key uint32
	// number is a set's tag, or the number of the session's own znode.
	number uint32
	logged loggedChange
	verb   operation.Verb
	// of is the znode that a delete removes.
	of ownZnode
}

// writeQueue is a ring that is filled and read in place, because copying a write costs as much as sending it.
// A session's window bounds it. What push and pop return is valid until the next push.
type writeQueue struct {
	ring        []write // Its length is a power of two.
	first, next uint32
}

func (q *writeQueue) empty() bool { return q.first == q.next }

func (q *writeQueue) push() *write {
	if int(q.next-q.first) == len(q.ring) {
		grown := make([]write, max(2*len(q.ring), 1))
		for n := q.first; n != q.next; n++ {
			grown[int(n)&(len(grown)-1)] = q.ring[int(n)&(len(q.ring)-1)]
		}
		q.ring = grown
	}
	w := &q.ring[int(q.next)&(len(q.ring)-1)]
	*w = write{}
	q.next++
	return w
}

func (q *writeQueue) pop() *write {
	q.first++
	return &q.ring[int(q.first-1)&(len(q.ring)-1)]
}

// ownZnode is a znode that a session has created.
type ownZnode struct {
	key uint32
	// sequence is the suffix of a sequential znode, once the create is answered.
	sequence       int32
	verb           operation.Verb
	answered, gone bool
	// mayConflict means that its create is in a multi with a versioned set, which another session can make fail.
	mayConflict bool
}

// ownZnodes numbers a session's znodes on one path, oldest first.
type ownZnodes struct {
	first  uint32 // The number of znodes[0].
	znodes []ownZnode
	// memory is the whole array that znodes lies in.
	memory []ownZnode
}

// makeRoom moves the znodes to the front of their memory when they have reached its end, or to more if they fill over half.
func (o *ownZnodes) makeRoom() {
	if len(o.znodes) < cap(o.znodes) {
		return
	}
	if 2*len(o.znodes) >= len(o.memory) {
		o.memory = make([]ownZnode, 2*len(o.znodes)+4)
	}
	o.znodes = o.memory[:copy(o.memory, o.znodes)]
}

func (o *ownZnodes) dropOldest() {
	o.first, o.znodes = o.first+1, o.znodes[1:]
}

// canDelete says whether the oldest is sure to be there, and its name is known.
func (o *ownZnodes) canDelete() bool {
	for len(o.znodes) > 0 && o.znodes[0].gone {
		o.dropOldest()
	}
	return len(o.znodes) > 0 && (o.znodes[0].answered || !o.znodes[0].verb.Sequential() && !o.znodes[0].mayConflict)
}

// find returns nil for a znode whose delete has been sent.
func (o *ownZnodes) find(number uint32) *ownZnode {
	if i := number - o.first; i < uint32(len(o.znodes)) {
		return &o.znodes[i]
	}
	return nil
}

// verbFor returns what e does now. A delete with nothing to delete only checks, and a create at the limit deletes.
func (m *mix) verbFor(s *engine.Session, e *entry) operation.Verb {
	if e.verb < operation.Delete {
		return e.verb
	}
	own := &e.place.own[s.Slot]
	switch canDelete := own.canDelete(); {
	case e.verb == operation.Delete && !canDelete:
		return operation.Check
	case len(own.znodes) >= m.config.CreateLimit && canDelete:
		return operation.Delete
	}
	return e.verb
}

// prepare decides what an entry changes, and remembers that until the reply.
func (m *mix) prepare(s *engine.Session, e *entry, drawn uint32) *write {
	tree, w := e.place.tree, m.sessions[s.Slot].writes.push()
	w.place, w.verb, w.key = e.place, m.verbFor(s, e), e.key(drawn)
	switch {
	case w.verb.Sets():
		w.number = m.newTag(tree)
	case w.verb == operation.Delete:
		own := &e.place.own[s.Slot]
		w.of, w.key, w.number = own.znodes[0], own.znodes[0].key, own.first
		own.dropOldest()
	case w.verb.Creates():
		own := &e.place.own[s.Slot]
		w.number = own.first + uint32(len(own.znodes))
		own.makeRoom()
		own.znodes = append(own.znodes, ownZnode{})
		added := &own.znodes[len(own.znodes)-1]
		added.key, added.verb = w.key, w.verb
	}
	if tree.changes.kept {
		w.logged = tree.logChange(w, m.worker.Now)
	}
	if tree.ledger != nil {
		tree.ledger.sent(tree, s, w)
	}
	return w
}

func (m *mix) newTag(tree *Tree) uint32 {
	if !tree.tagged() {
		return 0
	}
	return uint32(m.random.Uint64())
}

var createModes = [...]jute.CreateMode{
	operation.Create: jute.Persistent, operation.CreateEphemeral: jute.Ephemeral, operation.CreateSequential: jute.PersistentSequential,
	operation.CreateEphemeralSequential: jute.EphemeralSequential, operation.CreateContainer: jute.Container, operation.CreateTTL: jute.TTL,
}

func (m *mix) appendWrite(b []byte, s *engine.Session, w *write) []byte {
	p, tree := w.place, w.place.tree
	switch w.verb {
	case operation.Set:
		return tree.appendSet(b, w.key, w.number)
	case operation.SetVersioned:
		return jute.AppendInt32(tree.appendValue(tree.appendKey(b, w.key), w.key, w.number), int32(p.newest[w.key].version))
	case operation.Check:
		return jute.AppendInt32(tree.appendKey(b, w.key), int32(jute.AnyVersion))
	case operation.Delete:
		start := len(b)
		b = m.appendOwnPath(b, s, w)
		if w.of.verb.Sequential() {
			b = jute.EndFrame(fmt.Appendf(b, "%010d", w.of.sequence), start)
		}
		return jute.AppendInt32(b, int32(jute.AnyVersion))
	}
	b = tree.appendCreateEnd(tree.appendValue(m.appendOwnPath(b, s, w), w.number, 0), createModes[w.verb])
	if w.verb == operation.CreateTTL {
		b = jute.AppendInt64(b, m.config.TTL.Milliseconds())
	}
	return b
}

// appendOwnPath appends the encoded path of a session's own znode, without a sequence number.
// Beside the keys its name is "SESSION-NUMBER", filled out as theirs are.
func (m *mix) appendOwnPath(b []byte, s *engine.Session, w *write) []byte {
	tree := w.place.tree
	if !tree.Shared {
		return appendLeaf(b, tree.scratchPath, uint32(s.Index), w.number)
	}
	start := len(b)
	b = append(tree.appendChildOf(b, tree.parentOf(w.key), uint32(m.config.FirstSession+s.Index)), "-000000"...)
	putName(b[len(b)-nameSize:], w.number)
	return jute.EndFrame(b, start)
}

// writeAnswered checks the answer to one write, and returns the code that the operation goes by.
func (m *mix) writeAnswered(s *engine.Session, w *write, header jute.ReplyHeader, body []byte) (jute.Code, error) {
	p, tree := w.place, w.place.tree
	if tree.changes.kept {
		tree.settleChange(w, header.Code == jute.OK, header.Zxid)
	}
	if tree.ledger != nil {
		tree.ledger.answered(tree, s, w, header.Code)
	}
	switch {
	case w.verb.Creates():
		return header.Code, m.created(s, w, header.Code, body)
	case header.Code == jute.NoNode && w.of.verb == operation.CreateTTL:
		return jute.OK, nil // Its time ran out first.
	case header.Code == jute.OK && w.verb.Sets():
		return jute.OK, p.set(w.key, w.number, body, s.LastZxid, header.Zxid)
	}
	return header.Code, nil
}

func (m *mix) created(s *engine.Session, w *write, code jute.Code, body []byte) error {
	own := w.place.own[s.Slot].find(w.number)
	if own != nil {
		own.answered, own.gone = true, code != jute.OK
	}
	if code != jute.OK {
		return nil
	}
	d := jute.NewDecoder(body)
	path := d.Buffer()
	m.expected = m.appendOwnPath(m.expected[:0], s, w)
	suffix, ok := bytes.CutPrefix(path, m.expected[4:])
	if !ok || w.verb.Sequential() != (len(suffix) > 0) {
		return anotherPathError(path)
	}
	if w.verb.Sequential() {
		sequence, err := strconv.ParseInt(string(suffix), 10, 32)
		if err != nil {
			return anotherPathError(path)
		}
		own.sequence = int32(sequence) // It cannot have been deleted without this.
	}
	return nil
}

// logEphemeralsGoing tells the watchers' logs what the end of a session will delete.
func (m *mix) logEphemeralsGoing(s *engine.Session) {
	for _, p := range m.places {
		if p.own == nil || !p.tree.changes.kept {
			continue
		}
		for _, znode := range p.own[s.Slot].znodes {
			if znode.verb.Ephemeral() && !znode.gone {
				w := m.sessions[s.Slot].writes.push()
				w.place, w.verb, w.key = p, operation.Churn, znode.key
				w.logged = p.tree.logChange(w, m.worker.Now)
			}
		}
	}
}

// forgetWrites gives up on what a lost connection left in flight. It may or may not have happened,
// and the clean-up finds what is left. A new session also has none of the old one's ephemerals.
func (m *mix) forgetWrites(s *engine.Session) {
	session := &m.sessions[s.Slot]
	for !session.writes.empty() {
		w := session.writes.pop()
		switch {
		case w.verb == operation.Churn:
			w.place.tree.settleChange(w, true, s.LastZxid)
		case w.place.tree.changes.kept:
			w.place.tree.loseChange(w)
		}
	}
	for _, p := range m.places {
		if p.own == nil {
			continue
		}
		znodes := p.own[s.Slot].znodes
		for i, znode := range znodes {
			znodes[i].gone = znode.gone || !znode.answered || (znode.verb.Ephemeral() && s.ID != session.id)
		}
	}
}
