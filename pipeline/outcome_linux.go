package pipeline

import (
	"sync"
	"sync/atomic"

	"rookery/internal/model/tree"
	"rookery/jute"
	"rookery/watch"
)

// outcome is what the apply stage did in one hold of the lock: changes, for
// every reactor that has watches, and deliveries, each for one reactor. It is
// read-only once posted, and the last reader returns it to the pool.
type outcome struct {
	// bytes holds the replies and the paths.
	bytes      []byte
	changes    []change
	deliveries [][]delivery // By shard.
	// watched is false while no reactor has a watch, which makes changes needless.
	watched bool
	readers atomic.Int32
}

// span is a range of an outcome's bytes.
type span struct{ start, end int }

type change struct {
	event jute.EventType
	zxid  jute.Zxid
	path  span
	acl   *tree.ACL
}

// action is what a delivery does to its connection, apart from sending replies.
type action uint8

const (
	sendReplies action = iota
	armWatch
	handshakeAccepted
	handshakeRefused
	sessionEnded
	sessionMoved
)

type delivery struct {
	client *client
	// changesBefore of the outcome's changes fire before this delivery.
	changesBefore int
	// bytes is whole replies, or the path of a watch.
	bytes   span
	replies int32
	action  action
	kind    watch.Kind
	// finished, if set, has no reply left after this delivery.
	finished *job
}

var outcomes = sync.Pool{New: func() any { return new(outcome) }}

// newOutcome needs the tree's write lock, which keeps reactors from setting watches.
func newOutcome(shards []*shard) *outcome {
	o := outcomes.Get().(*outcome)
	if len(o.deliveries) != len(shards) {
		o.deliveries = make([][]delivery, len(shards))
	}
	for _, s := range shards {
		o.watched = o.watched || s.interest.Load() > 0
	}
	return o
}

func (o *outcome) at(s span) []byte { return o.bytes[s.start:s.end] }

func (o *outcome) keep(b []byte) span {
	start := len(o.bytes)
	o.bytes = append(o.bytes, b...)
	return span{start, len(o.bytes)}
}

func (o *outcome) addChanges(zxid jute.Zxid, changes []tree.Change) {
	if o.watched {
		for _, c := range changes {
			o.changes = append(o.changes, change{event: c.Type, zxid: zxid, path: o.keep(c.Path), acl: c.ACL})
		}
	}
}

// deliver adds an empty delivery. The pointer is valid until the next one.
func (o *outcome) deliver(c *client) *delivery {
	list := &o.deliveries[c.shard.index]
	*list = append(*list, delivery{client: c, changesBefore: len(o.changes), bytes: span{len(o.bytes), len(o.bytes)}})
	return &(*list)[len(*list)-1]
}

// extend returns c's last delivery if nothing has come since, and else a new one.
func (o *outcome) extend(c *client) *delivery {
	if list := o.deliveries[c.shard.index]; len(list) > 0 {
		last := &list[len(list)-1]
		if last.client == c && last.action == sendReplies && last.finished == nil &&
			last.changesBefore == len(o.changes) && last.bytes.end == len(o.bytes) {
			return last
		}
	}
	return o.deliver(c)
}

// reply takes o.bytes with one reply appended.
func (o *outcome) reply(c *client, extended []byte) {
	d := o.extend(c)
	o.bytes, d.bytes.end = extended, len(extended)
	d.replies++
}

func (o *outcome) arm(c *client, w watchToSet) {
	d := o.deliver(c)
	d.action, d.kind, d.bytes = armWatch, w.kind, o.keep(w.path)
	c.shard.interest.Add(1)
	o.watched = true
}

func (o *outcome) finish(j *job) { o.extend(j.client).finished = j }

// weight is roughly the memory that an outcome holds.
func (o *outcome) weight() int64 { return int64(cap(o.bytes) + 64*cap(o.changes) + 1024) }

func (o *outcome) post(shards []*shard) {
	o.readers.Store(1)
	for _, s := range shards {
		if len(o.deliveries[s.index]) > 0 || (len(o.changes) > 0 && s.interest.Load() > 0) {
			o.readers.Add(1)
			s.undelivered.Add(o.weight())
			s.stream.Push(o)
		}
	}
	o.release()
}

func (o *outcome) release() {
	if o.readers.Add(-1) > 0 || o.weight() > maxPooled {
		return
	}
	for i, list := range o.deliveries {
		clear(list)
		o.deliveries[i] = list[:0]
	}
	clear(o.changes)
	o.bytes, o.changes, o.watched = o.bytes[:0], o.changes[:0], false
	outcomes.Put(o)
}
