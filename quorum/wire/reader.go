package wire

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"rookery/internal/model/txn"
	"rookery/jute"
)

const (
	readBufferSize = 256 << 10
	// FirstPacketLimit bounds a learner's first packet, so that a stray connection to the quorum port cannot claim much
	// memory.
	FirstPacketLimit = 1 << 10
)

// stream cuts a connection's bytes into whole packets, as many at a time as have arrived.
type stream struct {
	in    *bufio.Reader
	limit int
}

// consume waits for a whole packet, and gives take that and whatever follows it
// in the buffer. take returns how many bytes it used.
func (s *stream) consume(take func([]byte) (int, error)) error {
	for need := PacketSize; need <= s.in.Size(); {
		if _, err := s.in.Peek(need); err != nil {
			return err
		}
		buffered, _ := s.in.Peek(s.in.Buffered())
		_, size, err := split(buffered, s.limit)
		if err != nil {
			return err
		}
		need = size
		if need <= len(buffered) {
			used, err := take(buffered)
			_, _ = s.in.Discard(used)
			return err
		}
	}
	return s.consumeLarge(take)
}

// consumeLarge reads a packet that does not fit in the buffer. It allocates as bytes arrive, so a false length cannot
// make it claim memory.
func (s *stream) consumeLarge(take func([]byte) (int, error)) error {
	var large bytes.Buffer
	for {
		_, size, err := split(large.Bytes(), s.limit)
		if err != nil {
			return err
		}
		if size == large.Len() {
			_, err := take(large.Bytes())
			return err
		}
		if _, err := io.CopyN(&large, s.in, int64(size-large.Len())); err != nil {
			return err
		}
	}
}

// single makes a message of one packet, with its own copy of the data.
func single(p packet) Message { return Message{Type: p.kind, Zxid: p.zxid, Data: bytes.Clone(p.data)} }

// LeaderReader reads what a leader sends.
//
// Txns that arrive together become one PROPOSAL message with a batch, followed by
// one COMMIT for the highest zxid committed. An INFORM counts as both. Nothing
// is moved across a packet of another type. A reconfig txn ends its PROPOSAL, and an
// INFORMANDACTIVATE becomes a PROPOSAL and a COMMITANDACTIVATE.
type LeaderReader struct {
	stream
	receive func(jute.Zxid, *bufio.Reader) (func() error, error)

	messages  []Message
	batch     *txn.Batch
	committed jute.Zxid
	// members is the text in the reconfig txn that ends batch.
	members []byte
}

// NewLeaderReader reads packets of up to limit bytes from r. It calls receive for the sections of a SNAP.
func NewLeaderReader(r io.Reader, limit int, receive func(jute.Zxid, *bufio.Reader) (install func() error, err error)) *LeaderReader {
	return &LeaderReader{stream: stream{bufio.NewReaderSize(r, readBufferSize), limit}, receive: receive}
}

// Read returns at least one message or an error. The caller owns the messages,
// also those that come with an error. The next call reuses the slice.
func (r *LeaderReader) Read() ([]Message, error) {
	clear(r.messages)
	r.messages = r.messages[:0]
	err := r.consume(r.take)
	r.endRun()
	if last := len(r.messages) - 1; err == nil && last >= 0 && r.messages[last].Type == Snap {
		err = r.readSnapshot(&r.messages[last])
		if err != nil {
			r.messages = r.messages[:last]
		}
	}
	return r.messages, err
}

func (r *LeaderReader) take(b []byte) (used int, _ error) {
	for {
		p, size, err := split(b[used:], r.limit)
		if err != nil || size > len(b)-used {
			return used, err
		}
		used += size
		switch p.kind {
		case Proposal, Inform:
			if err := r.addTxn(p); err != nil {
				return used, err
			}
		case InformAndActivate:
			cut := min(successorSize, len(p.data))
			if err := r.addTxn(packet{Proposal, p.zxid, p.data[cut:]}); err != nil {
				return used, err
			}
			r.endRun()
			r.messages = append(r.messages, single(packet{CommitAndActivate, p.zxid, p.data[:cut]}))
		case Commit:
			r.committed = max(r.committed, p.zxid)
		default:
			r.endRun()
			r.messages = append(r.messages, single(p))
			if p.kind == Snap {
				return used, nil
			}
		}
	}
}

func (r *LeaderReader) addTxn(p packet) error {
	if p.zxid <= 0 || len(p.data) < txn.HeaderSize || txn.ZxidOf(p.data) != p.zxid {
		return fmt.Errorf("%w: %v %v does not hold that txn", ErrMalformed, p.kind, p.zxid)
	}
	if r.batch != nil && p.zxid != r.batch.Last+1 {
		r.endRun()
	}
	if r.batch == nil {
		r.batch = txn.NewBatch()
	}
	r.batch.Add(p.zxid, p.data)
	if p.kind == Inform {
		r.committed = p.zxid
	}
	if jute.Op(int32At(p.data, txn.HeaderSize-4)) == jute.OpReconfig {
		var change txn.Txn
		if err := change.Decode(p.data); err != nil {
			return fmt.Errorf("%w: %w", ErrMalformed, err)
		}
		r.members = bytes.Clone(change.Ops[0].Data)
		r.endRun()
	}
	return nil
}

// endRun turns the txns and commits gathered so far into messages.
func (r *LeaderReader) endRun() {
	if r.batch != nil {
		r.batch.Seal()
		r.messages = append(r.messages, Message{Type: Proposal, First: r.batch.First, Zxid: r.batch.Last, Batch: r.batch, Data: r.members})
	}
	if r.committed != 0 {
		r.messages = append(r.messages, Message{Type: Commit, Zxid: r.committed})
	}
	r.batch, r.committed, r.members = nil, 0, nil
}

func (r *LeaderReader) readSnapshot(m *Message) (err error) {
	m.Install, err = r.receive(m.Zxid, r.in)
	if err != nil {
		return fmt.Errorf("receiving the snapshot at %v: %w", m.Zxid, err)
	}
	want := AppendSignature(nil)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r.in, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%w: the snapshot at %v lacks its signature", ErrMalformed, m.Zxid)
	}
	return nil
}

// AwaitLearnerInfo returns once in, which must have room for FirstPacketLimit bytes, holds
// a whole FOLLOWERINFO or OBSERVERINFO. It consumes nothing.
func AwaitLearnerInfo(in *bufio.Reader) error {
	for need := 4; ; {
		b, err := in.Peek(need)
		if err != nil {
			return err
		}
		if kind := Type(int32At(b, 0)); kind != FollowerInfo && kind != ObserverInfo {
			return fmt.Errorf("%w: %x is not a learner's greeting; the peer may be using TLS or SASL", ErrMalformed, b[:4])
		}
		p, size, err := split(b, FirstPacketLimit)
		switch {
		case err != nil:
			return err
		case size == need:
			_, err = ParseLearnerInfo(p.data)
			return err
		case size > FirstPacketLimit:
			return fmt.Errorf("%w: a greeting of over %d bytes", ErrMalformed, FirstPacketLimit)
		}
		need = size
	}
}

// LearnerReader reads what a learner sends. ACKs of consecutive txns become one
// message for the last of them.
type LearnerReader struct {
	stream
	forward  func(packets []byte) error
	messages []Message
}

// NewLearnerReader reads packets of up to limit bytes from r. It lends each run
// of REQUEST and REVALIDATE packets to forward.
func NewLearnerReader(r io.Reader, limit int, forward func(packets []byte) error) *LearnerReader {
	return &LearnerReader{stream: stream{bufio.NewReaderSize(r, readBufferSize), limit}, forward: forward}
}

// Read waits for at least one packet, and returns the messages that were not
// forwarded. The next call reuses the slice.
func (r *LearnerReader) Read() ([]Message, error) {
	clear(r.messages)
	r.messages = r.messages[:0]
	err := r.consume(r.take)
	return r.messages, err
}

func (r *LearnerReader) take(b []byte) (used int, _ error) {
	for runStart := 0; ; {
		p, size, err := split(b[used:], r.limit)
		whole := err == nil && size <= len(b)-used
		if whole && (p.kind == Request || p.kind == Revalidate) {
			used += size
			continue
		}
		if runStart < used {
			if err := r.forward(b[runStart:used]); err != nil {
				return used, err
			}
		}
		if !whole {
			return used, err
		}
		r.add(p)
		used += size
		runStart = used
	}
}

func (r *LearnerReader) add(p packet) {
	if len(r.messages) > 0 && p.kind == Ack {
		// An ACK with counter 0 answers NEWLEADER or UPTODATE, and is never merged with another.
		if last := &r.messages[len(r.messages)-1]; last.Type == Ack && last.Zxid+1 == p.zxid && p.zxid.Counter() > 1 {
			last.Zxid = p.zxid
			return
		}
	}
	r.messages = append(r.messages, single(p))
}
