package message

import (
	"sync"
	"sync/atomic"

	"rookery/internal/model/tree"
	"rookery/jute"
	"rookery/watch"
)

// Result is what the apply stage did in one hold of the tree's lock: changes, for every
// frontend that has watches, and deliveries, each for one frontend. It is read-only
// once posted, and its last reader returns it to the pool.
type Result struct {
	// Bytes holds the replies and the paths.
	Bytes   []byte
	Changes []Change
	// Deliveries has a list for each frontend.
	Deliveries [][]Delivery
	// Watched is false while no frontend has a watch, which makes Changes needless.
	Watched bool

	readers atomic.Int32
}

// Span is a range of a Result's Bytes.
type Span struct{ Start, End int }

// Change is an event that may fire watches.
type Change struct {
	Event jute.EventType
	Zxid  jute.Zxid
	Path  Span
	// ACL decides who may hear of it.
	ACL *tree.ACL
}

// Action is what a Delivery does to its connection.
type Action uint8

// The actions.
const (
	SendReplies Action = iota
	SetWatch
	AcceptHandshake
	RefuseHandshake
	SessionEnded
	SessionMoved
)

// Delivery is one thing to do to one connection.
type Delivery struct {
	Conn *Conn
	// ChangesBefore of the Result's changes fire before this delivery.
	ChangesBefore int
	// Bytes is whole replies, or the path of a watch.
	Bytes   Span
	Replies int32
	Action  Action
	Watch   watch.Kind
	// EndsJob means that the frontend's oldest job has no request left after this delivery.
	EndsJob bool
}

var results = sync.Pool{New: func() any { return new(Result) }}

// NewResult returns an empty Result with one reader.
func NewResult(frontends int) *Result {
	r := results.Get().(*Result)
	if len(r.Deliveries) != frontends {
		r.Deliveries = make([][]Delivery, frontends)
	}
	r.readers.Store(1)
	return r
}

// At returns the bytes of a span.
func (r *Result) At(s Span) []byte { return r.Bytes[s.Start:s.End] }

// Keep copies b into the Result.
func (r *Result) Keep(b []byte) Span {
	start := len(r.Bytes)
	r.Bytes = append(r.Bytes, b...)
	return Span{start, len(r.Bytes)}
}

// AddChanges copies in what one txn changed, if anyone watches.
func (r *Result) AddChanges(zxid jute.Zxid, changes []tree.Change) {
	if r.Watched {
		for _, c := range changes {
			r.Changes = append(r.Changes, Change{Event: c.Type, Zxid: zxid, Path: r.Keep(c.Path), ACL: c.ACL})
		}
	}
}

// Deliver adds a delivery with no bytes. The pointer is valid until the next one is added.
func (r *Result) Deliver(c *Conn, action Action) *Delivery {
	list := &r.Deliveries[c.Frontend]
	*list = append(*list, Delivery{Conn: c, Action: action, ChangesBefore: len(r.Changes), Bytes: Span{len(r.Bytes), len(r.Bytes)}})
	return &(*list)[len(*list)-1]
}

// openReplies returns the delivery that holds c's last replies if nothing has come since, and else a new one.
func (r *Result) openReplies(c *Conn) *Delivery {
	if list := r.Deliveries[c.Frontend]; len(list) > 0 {
		last := &list[len(list)-1]
		if last.Conn == c && last.Action == SendReplies && !last.EndsJob &&
			last.ChangesBefore == len(r.Changes) && last.Bytes.End == len(r.Bytes) {
			return last
		}
	}
	return r.Deliver(c, SendReplies)
}

// AddReply takes r.Bytes with one reply appended.
func (r *Result) AddReply(c *Conn, extended []byte) {
	d := r.openReplies(c)
	r.Bytes, d.Bytes.End = extended, len(extended)
	d.Replies++
}

// EndJob gives c's oldest job back to its frontend.
func (r *Result) EndJob(c *Conn) { r.openReplies(c).EndsJob = true }

// ChangeSize is about the memory of a Change.
const ChangeSize = 64

// Weight is what a bound should count for the Result.
func (r *Result) Weight() int64 { return int64(len(r.Bytes) + ChangeSize*len(r.Changes) + 1024) }

// Retain adds a reader.
func (r *Result) Retain() { r.readers.Add(1) }

// Release ends one reader's use.
func (r *Result) Release() {
	if r.readers.Add(-1) > 0 || cap(r.Bytes)+ChangeSize*cap(r.Changes) > MaxPooled {
		return
	}
	for i, list := range r.Deliveries {
		clear(list)
		r.Deliveries[i] = list[:0]
	}
	clear(r.Changes)
	r.Bytes, r.Changes, r.Watched = r.Bytes[:0], r.Changes[:0], false
	results.Put(r)
}
