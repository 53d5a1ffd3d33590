package apply

import (
	"rookery/internal/fifo"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

func (s *Stage) pushJob(job *message.Job) {
	s.firstWrite = waitingWrite{}
	if s.oldest == nil {
		s.oldest = job
	} else {
		s.later.Push(job)
	}
}

// forgetJobs leaves the jobs of a Service that has ended to their frontends, with the requests that are still unanswered.
func (s *Stage) forgetJobs() {
	s.oldest, s.later, s.firstWrite = nil, fifo.Queue[*message.Job]{}, waitingWrite{}
	s.readsAhead.Reset()
	s.syncs, s.verdicts = fifo.Queue[jute.Zxid]{}, fifo.Queue[message.AnswerKind]{}
}

// isRequestReady reports whether the oldest request can be answered with no further txn.
func (s *Stage) isRequestReady() bool {
	if s.oldest == nil {
		return false
	}
	switch r, _ := request.Next(s.oldest.Unanswered); {
	case request.IsNodeRead(r.Op), s.oldest.Dropped:
		return true
	case s.isSettling():
		return s.isSettled(r)
	case r.Op == jute.OpSync, r.Op == request.OpResumeLocal, r.Op == request.OpResume && !s.verdicts.Empty():
		return !s.syncs.Empty() && s.syncs.First() <= s.reader.Tree.Zxid()
	}
	return false
}

// answerRequest answers the oldest request, for which isRequestReady holds.
func (s *Stage) answerRequest() {
	job, result, t := s.oldest, s.result, s.reader.Tree
	r, rest := request.Next(job.Unanswered)
	job.Dropped = job.Dropped || s.isSettling() && job.Conn.Superseded.Load()
	switch {
	case job.Dropped:
		rest = nil
	case r.Op == request.OpResume:
		s.takeSync()
		verdict := s.verdicts.Pop()
		s.answerHandshake(verdict == message.SessionValid && t.HasSession(job.Conn.Session))
	case r.Op == request.OpResumeLocal:
		s.takeSync()
		result.Deliver(job.Conn, message.AcceptHandshake)
	case r.Op == jute.OpSync:
		s.takeSync()
		body := jute.NewDecoder(r.Body)
		b, start := request.BeginReply(result.Bytes, r.Xid, t.Zxid(), jute.OK)
		result.AddReply(job.Conn, jute.EndFrame(jute.AppendBuffer(b, body.Buffer()), start))
	case !job.Conn.IsClosed.Load():
		s.answerRead(r)
	}
	s.moveOn(rest)
}

// takeSync uses up the leader's answer to the oldest request, if it was that which made the request ready.
func (s *Stage) takeSync() {
	if !s.isSettling() {
		s.syncs.Pop()
	}
}

// answerHandshake answers the oldest request, which begins or resumes a global session.
func (s *Stage) answerHandshake(accepted bool) {
	conn := s.oldest.Conn
	conn.HasSession = accepted
	if accepted {
		s.result.Deliver(conn, message.AcceptHandshake)
	} else {
		s.result.Deliver(conn, message.RefuseHandshake)
	}
}

// answerRead sends the read's watch along with its reply, so that the frontend sets it at this place among the changes.
func (s *Stage) answerRead(r request.Request) {
	job, result := s.oldest, s.result
	s.readsAhead.Requests(s.reader.Tree, job.Unanswered, request.PathReads, 0)
	extended, wanted := s.reader.AppendReply(result.Bytes, r, job.Who)
	result.AddReply(job.Conn, extended)
	if wanted.Kind != 0 {
		delivery := result.Deliver(job.Conn, message.SetWatch)
		delivery.Watch, delivery.Bytes = wanted.Kind, result.Keep(wanted.Path)
		s.state.Frontends[job.Conn.Frontend].Watches.Add(1)
		result.Watched = true
	}
}

// moveOn follows the answer to the oldest request. rest is what its job has left.
func (s *Stage) moveOn(rest []byte) {
	s.oldest.Unanswered = rest
	if len(rest) > 0 {
		return
	}
	s.result.EndJob(s.oldest.Conn)
	s.readsAhead.Reset()
	s.oldest = nil
	if !s.later.Empty() {
		s.oldest = s.later.Pop()
	}
}
