package quorum

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/quorum/wire"
)

// state is a tree in brief: a checksum of every txn through a zxid.
type state struct {
	Last jute.Zxid
	Sum  uint32
}

func (s state) Zxid() jute.Zxid { return s.Last }
func (s state) Close()          {}

func (s state) WriteTo(w io.Writer) (int64, error) {
	return 4, binary.Write(w, binary.BigEndian, s.Sum)
}

type record struct {
	state
	payload []byte
}

// memory is a replication.Replica whose disk is instant. It outlives the Peers that drive it.
type memory struct {
	mu sync.Mutex
	// log[0] is the base, and has no payload.
	log               []record
	committed         jute.Zxid
	accepted, current jute.Epoch
	incomplete        bool
	keyring           replication.Keyring
	origin            replication.Origin
	onLogged          func(jute.Zxid)
	onProgress        func()
	config            string

	// Faults. A reader waits for room while full is set.
	diskErr, readErr error
	full             bool

	quorum replication.Leader
	next   jute.Zxid
	uplink replication.Uplink

	// What has passed through it as a sequencer or a learner.
	touches  []replication.Touch
	verdicts map[jute.SessionID]bool
	// syncedAt has the commit mark at each SYNC.
	syncedAt []jute.Zxid
}

func newMemory() *memory { return &memory{log: []record{{}}, verdicts: map[jute.SessionID]bool{}} }

// locked is called as: defer m.locked()().
func (m *memory) locked() (unlock func()) {
	m.mu.Lock()
	return m.mu.Unlock
}

func (m *memory) with(do func()) {
	defer m.locked()()
	do()
}

func (m *memory) History() replication.History {
	defer m.locked()()
	h := replication.History{Base: m.log[0].Last}
	for _, r := range m.log[1:] {
		if n := len(h.Spans); n > 0 && h.Spans[n-1].Last+1 == r.Last {
			h.Spans[n-1].Last++
		} else {
			h.Spans = append(h.Spans, replication.Span{First: r.Last, Last: r.Last})
		}
	}
	return h
}

func (m *memory) Epochs() (accepted, current jute.Epoch) {
	defer m.locked()()
	return m.accepted, m.current
}

func (m *memory) SetAcceptedEpoch(epoch jute.Epoch) error {
	defer m.locked()()
	m.accepted = epoch
	return m.diskErr
}

func (m *memory) SetCurrentEpoch(epoch jute.Epoch) error {
	defer m.locked()()
	m.current = epoch
	return m.diskErr
}

func (m *memory) Incomplete() bool {
	defer m.locked()()
	return m.incomplete
}

func (m *memory) SetIncomplete(incomplete bool) error {
	defer m.locked()()
	m.incomplete = incomplete
	return m.diskErr
}

func (m *memory) Keyring() replication.Keyring {
	defer m.locked()()
	return m.keyring
}

func (m *memory) SetKeyring(keyring replication.Keyring) error {
	defer m.locked()()
	m.keyring = keyring
	return m.diskErr
}

func (m *memory) PrepareKeyring(keyring *replication.Keyring) { keyring.Secret[0] = 1 }

func (m *memory) Origin() replication.Origin {
	defer m.locked()()
	return m.origin
}

func (m *memory) SetOrigin(origin replication.Origin) error {
	defer m.locked()()
	m.origin = origin
	return m.diskErr
}

func (m *memory) Recovery() replication.Recovery { return replication.Recovery{} }

func (m *memory) SetRecovery(replication.Recovery) error { return nil }

func (m *memory) NewOriginID() replication.OriginID { return 1 }
func (m *memory) SetAsideAtInstall()                {}

func (m *memory) add(zxid jute.Zxid, payload []byte) {
	sum := crc32.Update(m.log[len(m.log)-1].Sum, crc32.IEEETable, payload)
	m.log = append(m.log, record{state{zxid, sum}, bytes.Clone(payload)})
}

func (m *memory) Append(batch *txn.Batch) {
	defer batch.Release()
	defer m.locked()()
	for zxid, payload := range batch.All() {
		m.add(zxid, payload)
	}
	m.onLogged(batch.Last)
}

func (m *memory) OnLogged(report func(jute.Zxid)) { m.with(func() { m.onLogged = report }) }

func (m *memory) OnProgress(report func()) { m.with(func() { m.onProgress = report }) }

func (m *memory) HasRoom() bool {
	defer m.locked()()
	return !m.full
}

func (m *memory) setFull(full bool) {
	defer m.locked()()
	m.full = full
	m.onProgress()
}

func (m *memory) Commit(zxid jute.Zxid) { m.with(func() { m.committed = max(m.committed, zxid) }) }
func (m *memory) Flush() error          { return nil }

// through returns the log up to zxid.
func (m *memory) through(zxid jute.Zxid) []record {
	n, _ := slices.BinarySearchFunc(m.log, zxid+1, func(r record, z jute.Zxid) int { return int(r.Last - z) })
	return m.log[:n:n]
}

func (m *memory) Truncate(zxid jute.Zxid) error {
	defer m.locked()()
	if zxid < m.log[0].Last {
		return replication.ErrTruncateTooFar
	}
	m.log, m.committed = m.through(zxid), min(m.committed, zxid)
	return nil
}

func (m *memory) Receive(zxid jute.Zxid, from *bufio.Reader) (func() error, error) {
	base := state{Last: zxid}
	return func() error {
		defer m.locked()()
		m.log, m.committed = []record{{state: base}}, zxid
		return nil
	}, binary.Read(from, binary.BigEndian, &base.Sum)
}

func (m *memory) applied() state {
	defer m.locked()()
	log := m.through(m.committed)
	return log[len(log)-1].state
}

func (m *memory) Snapshot() replication.Snapshot { return m.applied() }

// purge leaves only a snapshot of what is committed, and the log after it.
func (m *memory) purge() { m.with(func() { m.log = m.log[len(m.through(m.committed))-1:] }) }

func (m *memory) ReadLog(after, through jute.Zxid, visit func(jute.Zxid, []byte) error) (err error) {
	var records []record
	m.with(func() { records, err = m.through(through)[len(m.through(after)):], m.readErr })
	for _, r := range records {
		if err != nil {
			break
		}
		err = visit(r.Last, r.payload)
	}
	return err
}

func (m *memory) Lead(first jute.Zxid, _ replication.Tracing, quorum replication.Leader) replication.Sequencer {
	m.with(func() { m.quorum, m.next = quorum, first })
	return m
}

func (m *memory) Follow(_ bool, _ replication.Tracing, leader replication.Uplink) replication.Learner {
	m.with(func() { m.uplink = leader })
	return m
}

func (m *memory) StopServing() { m.with(func() { m.quorum, m.uplink = nil, nil }) }

func (m *memory) SetConfig(text []byte, _ jute.Zxid) { m.with(func() { m.config = string(text) }) }

func txnPayload(zxid jute.Zxid, body []byte) []byte {
	return append((&txn.Header{Zxid: zxid}).Append(nil), body...)
}

var errNotLeading = errors.New("not leading")

// propose returns the zxid of the last of count txns.
func (m *memory) propose(count int, body []byte) (jute.Zxid, error) {
	defer m.locked()()
	if m.quorum == nil {
		return 0, errNotLeading
	}
	batch := txn.NewBatch()
	for range count {
		batch.Add(m.next, txnPayload(m.next, body))
		m.next++
	}
	m.quorum.Propose(batch)
	return m.next - 1, nil
}

// Forwarded takes an empty request as a sync, and holds even sessions valid.
func (m *memory) Forwarded(link replication.LinkID, packets []byte) bool {
	for d := jute.NewDecoder(packets); len(d.Rest()) > 0; {
		kind, stream, data, _ := wire.Type(d.Int32()), replication.StreamIn(jute.Zxid(d.Int64())), d.Buffer(), d.Count()
		if kind == wire.Request && len(data) > 0 && !stream.IsMarked() { // Only a barrier is marked here.
			_, _ = m.propose(1, data)
			continue
		}
		m.with(func() {
			switch {
			case m.quorum == nil:
			case kind == wire.Request:
				m.quorum.AnswerSync(link)
			default:
				session := jute.SessionID(binary.BigEndian.Uint64(data))
				m.quorum.AnswerRevalidate(link, session, session%2 == 0)
			}
		})
	}
	return true
}

func (m *memory) Touch(touches []replication.Touch) {
	m.with(func() { m.touches = append(m.touches, touches...) })
}

func (m *memory) LinkClosed(replication.LinkID) {}

func (m *memory) Synced() { m.with(func() { m.syncedAt = append(m.syncedAt, m.committed) }) }

func (m *memory) Revalidated(session jute.SessionID, valid bool) {
	m.with(func() { m.verdicts[session] = valid })
}

func (m *memory) Touches() (touches []replication.Touch) {
	m.with(func() { touches, m.touches = m.touches, nil })
	return touches
}

func (m *memory) MoveClientPort(string) {}

func (*memory) AnswerUntil(time.Duration)       {}
func (*memory) Load() replication.Load          { return replication.Load{} }
func (*memory) ShareWrites(bool)                {}
func (*memory) IsDraining() bool                { return false }
func (*memory) Rebalance(replication.Rebalance) {}
