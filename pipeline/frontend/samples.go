package frontend

import (
	"encoding/binary"
	"slices"
	"sync"

	"rookery/internal/monitor/figures"
	"rookery/internal/scheduler"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
	"rookery/pipeline/shared"
)

// `rookery top` works from a random sample of the latest requests. A frontend only copies those
// that are picked, and whoever asks sums them up, by any key, on a goroutine of its own.
const (
	// The frontends share samplesInAll, but each keeps at least leastSamples.
	samplesInAll, leastSamples = 1536, 128
	periodsKept                = 8
	// maxAwaited bounds the samples that wait for their reply. Past it, the oldest goes without.
	maxAwaited = 64
	// maxKeptWhoBytes bounds the identities that a sample keeps in memory after its connection has closed.
	maxKeptWhoBytes = 2 << 10
)

// Where the parts of a reply start, from its length on.
const (
	replyXidAt, replyZxidAt, replyCodeAt, replyBodyAt = 4, 8, 16, 20
)

// samples are a frontend's latest.
type samples struct {
	shared.Sampler
	awaited []awaitedSample

	// mu guards the rest from Activity. The ring is made at the first sample, and taken counts them all.
	mu          sync.Mutex
	ring        []figures.Sample
	size, taken int
	slowest     slowest
}

type awaitedSample struct {
	owner  *connection
	xid    jute.Xid
	number int
}

func (s *samples) prepare(frontends, index int) {
	s.size = max(samplesInAll/frontends, leastSamples)
	s.Sampler = shared.NewSampler(s.size/periodsKept, uint64(index))
}

// describeRequest fills in what a sample and a slow request have in common.
func (c *connection) describeRequest(to *figures.Request, r request.Request) {
	to.At, to.Session, to.Remote, to.Who, to.Op = c.f.loop.Now(), c.Session, c.socket.RemoteAddr(), c.who, r.Op
	to.SetPath(r.FirstPath())
	if c.whoBytes > maxKeptWhoBytes {
		to.Who = nil
	}
}

// sample keeps a request that the Sampler has picked. reply is empty if the request has been sent on.
func (c *connection) sample(frame, reply []byte) {
	s, r := &c.f.samples, request.Of(frame)
	if r.Op == jute.OpPing {
		s.Pass()
		return
	}
	weight := s.Take(len(frame) + len(reply))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ring == nil {
		s.ring = make([]figures.Sample, s.size)
	}
	kept := &s.ring[s.taken%s.size]
	kept.Weight, kept.Bytes, kept.Code = float32(weight), int32(request.LengthSize+len(frame)), jute.OK
	c.describeRequest(&kept.Request, r)
	if len(reply) > 0 {
		c.f.finishSample(kept, r.FirstPath(), reply)
	} else {
		if len(s.awaited) == maxAwaited {
			s.awaited = slices.Delete(s.awaited, 0, 1)
		}
		s.awaited = append(s.awaited, awaitedSample{c, r.Xid, s.taken})
	}
	s.taken++
}

// countReplies takes what the apply stage has made of a connection's requests, before the job that it may end is taken back.
func (c *connection) countReplies(d *message.Delivery, replies []byte) {
	f := c.f
	c.countSent(int64(d.Replies), len(replies))
	if len(f.samples.awaited) > 0 {
		f.samples.awaited = slices.DeleteFunc(f.samples.awaited, func(a awaitedSample) bool {
			return a.owner == c && f.finishAwaited(a, replies) || !a.owner.socket.IsOpen()
		})
	}
	if d.EndsJob {
		if j := f.jobs.First(); f.samples.slowest.wants(f.loop.Now(), j.began) {
			c.noteSlowJob(j, replies)
		}
	}
}

// finishAwaited reports whether the sample's reply is among replies.
func (f *Frontend) finishAwaited(a awaitedSample, replies []byte) bool {
	s := &f.samples
	for len(replies) > 0 {
		var reply []byte
		reply, replies = nextReply(replies)
		if jute.Xid(binary.BigEndian.Uint32(reply[replyXidAt:])) != a.xid {
			continue
		}
		if s.taken-a.number <= s.size {
			s.mu.Lock()
			kept := &s.ring[a.number%s.size]
			f.finishSample(kept, kept.BorrowPath(), reply)
			s.mu.Unlock()
		}
		return true
	}
	return false
}

func nextReply(replies []byte) (reply, rest []byte) {
	end := request.LengthSize + int(binary.BigEndian.Uint32(replies))
	return replies[:end], replies[end:]
}

// finishSample adds a sample's reply, and counts it for its namespace.
func (f *Frontend) finishSample(kept *figures.Sample, path, reply []byte) {
	kept.Bytes += int32(len(reply))
	code, weight := outcomeOf(kept.Op, reply), float64(kept.Weight)
	if code != jute.NoNode || kept.Op != jute.OpExists { // That is an answer, not an error.
		kept.Code = code
	}
	switch {
	case code == jute.OK && request.PathReads.Has(kept.Op):
		size := float64(len(path) + javaReadSize(kept.Op, reply[replyBodyAt:]))
		f.state.Namespaces.Count(path, func(use *figures.Namespace) { use.Reads.Add(size, weight) })
	case code == jute.QuotaExceeded && kept.Op != jute.OpMulti: // A multi's first path need not be the one with the quota.
		f.state.Namespaces.Count(path, func(use *figures.Namespace) { use.QuotaErrors += weight })
	}
}

// outcomeOf returns a reply's code. A multi that has failed says OK there, and has an error for each entry: OK for those before the cause.
func outcomeOf(op jute.Op, reply []byte) jute.Code {
	code := jute.Code(binary.BigEndian.Uint32(reply[replyCodeAt:]))
	for d := jute.NewDecoder(reply[replyBodyAt:]); op == jute.OpMulti && code == jute.OK; {
		var entry jute.MultiHeader
		entry.Decode(&d)
		if entry.Done || entry.Op != jute.OpError {
			break
		}
		code = jute.Code(d.Int32())
	}
	return code
}

// javaReadSize is what Java counts for the body of a read's reply: the value or the children's names, and always a Stat.
func javaReadSize(op jute.Op, body []byte) int {
	const length, stat = 4, 68
	if op == jute.OpExists || len(body) < length {
		return stat
	}
	size := len(body) - length
	if op != jute.OpGetData {
		size -= length * int(binary.BigEndian.Uint32(body))
	}
	if op == jute.OpGetChildren {
		size += stat
	}
	return size
}

// Activity returns a copy of the latest samples and of the slowest requests. Any goroutine may call it.
func (f *Frontend) Activity(now scheduler.Instant) figures.Activity {
	s := &f.samples
	a := figures.Activity{Now: now, Window: periodsKept * shared.SamplingPeriod}
	a.Samples = make([]figures.Sample, s.size) // Before the lock, which the reactor may want.
	s.mu.Lock()
	a.Samples = a.Samples[:copy(a.Samples, s.ring[:min(s.taken, len(s.ring))])]
	if s.taken > s.size { // A jump in the load may have pushed the start of the window out of the ring.
		a.Window = min(a.Window, max(now-s.ring[s.taken%s.size].At, shared.SamplingPeriod))
	}
	a.Slowest = s.slowest.list(now)
	s.mu.Unlock()
	a.Samples = slices.DeleteFunc(a.Samples, func(kept figures.Sample) bool { return now-kept.At > a.Window })
	return a
}
