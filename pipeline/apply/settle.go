package apply

import (
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// When a Service with Tracing ends, its jobs stay here through the sync that follows. The leader took this server's
// requests in order, so the history has txns for the oldest of them and for none after those. Writes and reads are
// therefore answered just as in service, and the frontends withhold those answers until the sync stands.
//
// Only the leader's answers to syncs are gone. But a sync is as good as answered once a txn that was proposed after it
// has committed, so it is answered just before the txn of the next write that waits.

// waitingWrite is the first request that waits for a txn, of a connection that still has its session.
type waitingWrite struct {
	// looked is false until a search has been made. job is nil if that found none.
	looked  bool
	job     *message.Job
	request request.Request
}

// isSettling reports whether the jobs are those of such a Service. There must be one.
func (s *Stage) isSettling() bool {
	sent := s.oldest.SentIn
	return sent != s.service && sent.Tracing.Enabled
}

// isSettled is isRequestReady for the oldest request of such a Service, if it is not a read. The txns of a connection
// that its session has left cannot be told from those of other such connections, so its jobs are given up.
func (s *Stage) isSettled(r request.Request) bool {
	if s.oldest.Conn.Superseded.Load() {
		return true
	}
	return (r.Op == jute.OpSync || r.Op == request.OpResumeLocal) && s.isNextTxnOwn()
}

func (s *Stage) isNextTxnOwn() bool {
	if !s.isTxnReady() {
		return false
	}
	if w := &s.firstWrite; !w.looked || w.job != nil && w.job.Conn.Superseded.Load() {
		s.firstWrite = s.findFirstWrite()
	}
	if s.firstWrite.job == nil {
		return false
	}
	var next txn.Txn
	_, payload, _ := txn.Split(s.packets)
	if next.Decode(payload) != nil || !isResultOf(&next, s.firstWrite.job, s.firstWrite.request) {
		return false
	}
	// Once a session has expired, any of its connections can have caused such a txn, so it confirms nothing.
	if failureOf(&next) == jute.SessionExpired && next.Cxid > txn.UnknownResumer || next.Type == jute.OpCloseSession && next.Cxid == 0 {
		s.firstWrite.job.Conn.Superseded.Store(true)
		return s.oldest.Conn.Superseded.Load()
	}
	return true
}

func (s *Stage) findFirstWrite() waitingWrite {
	for i, job := 0, s.oldest; ; i++ {
		for frames := job.Unanswered; len(frames) > 0 && !job.Conn.Superseded.Load(); {
			var r request.Request
			r, frames = request.Next(frames)
			if makesTxn(job, r.Op) {
				return waitingWrite{looked: true, job: job, request: r}
			}
		}
		if i == s.later.Len() {
			return waitingWrite{looked: true}
		}
		job = s.later.At(i)
	}
}
