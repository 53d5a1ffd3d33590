package figures

import (
	"bytes"
	"net/netip"
	"time"

	"rookery/internal/scheduler"
	"rookery/internal/security/auth"
	"rookery/jute"
)

// Request is one client's request, kept after its bytes have gone. Keeping one allocates nothing.
type Request struct {
	At      scheduler.Instant
	Session jute.SessionID
	Remote  netip.AddrPort
	// Who is shared with the connection, which never changes it in place.
	Who []auth.Identity
	Op  jute.Op

	pathLength uint8
	path       [135]byte
}

// SetPath keeps as many whole names of a long path as there is room for, and then "/*".
func (r *Request) SetPath(path []byte) {
	r.pathLength = uint8(len(AppendClipped(r.path[:0], path, len(r.path))))
}

// Path is "" for a request that has none.
func (r *Request) Path() string { return string(r.path[:r.pathLength]) }

// BorrowPath is Path without a copy.
func (r *Request) BorrowPath() []byte { return r.path[:r.pathLength] }

// AppendClipped appends path, or if that is over limit bytes, an ancestor and "/*".
func AppendClipped(b, path []byte, limit int) []byte {
	if len(path) <= limit {
		return append(b, path...)
	}
	return append(append(b, path[:max(bytes.LastIndexByte(path[:limit-1], '/'), 0)]...), "/*"...)
}

// Sample is a request that was picked at random. It stands for Weight requests like it.
type Sample struct {
	Request
	Weight float32
	// Bytes is the size of the request and of its reply. Code is OK until the reply has come.
	Bytes int32
	Code  jute.Code
}

// SlowRequest is the last of some requests that one connection sent together.
type SlowRequest struct {
	Request
	Requests int
	// A read that its reactor answers spends all its time in Read.
	Read, Order, Log, Commit, Apply, Reply time.Duration
}

// Took is the time from the request's arrival to its reply.
func (r *SlowRequest) Took() time.Duration {
	return r.Read + r.Order + r.Log + r.Commit + r.Apply + r.Reply
}

// Activity is what one reactor has served lately.
type Activity struct {
	Now scheduler.Instant
	// Samples are of the last Window.
	Samples []Sample
	Window  time.Duration
	Slowest []SlowRequest
}

// Estimate sums up sampled values.
type Estimate struct {
	Count, Sum, Min, Max float64
}

// Add records a sample's value.
func (e *Estimate) Add(value, weight float64) {
	if e.Count == 0 || value < e.Min {
		e.Min = value
	}
	e.Count, e.Sum, e.Max = e.Count+weight, e.Sum+value*weight, max(e.Max, value)
}

// Namespace is the use of one child of the root, with all below it. Reads and Writes are in bytes, as Java counts them.
type Namespace struct {
	Name          string
	Reads, Writes Estimate
	// QuotaErrors counts the writes that a hard quota has refused.
	QuotaErrors float64
}

// NamespaceQuota sums the quotas in a namespace. A limit is zero if none of them sets one.
type NamespaceQuota struct {
	Name                                 string
	Count, Bytes, CountLimit, BytesLimit int64
}
