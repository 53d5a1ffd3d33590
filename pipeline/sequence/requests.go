package sequence

import (
	"bytes"

	"rookery/internal/model/session"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// sequenceJob takes the requests of one of this server's own clients. Its reads are left to apply.
func (s *Stage) sequenceJob(job *message.Job) {
	if !s.takesWrites() { // The job stays with its frontend, for the next Service.
		return
	}
	s.out.Jobs = append(s.out.Jobs, job)
	conn := job.Conn
	job.Dropped = conn.Superseded.Load()
	if job.Dropped {
		return
	}
	sessionStatus := jute.OK
	if !job.Local {
		sessionStatus = s.sessions.Check(conn.Session, session.Local)
	}
	s.lookahead.Reset()
	for frames := job.Unanswered; len(frames) > 0 && s.takesWrites(); {
		s.lookahead.Requests(s.validator.tree, frames, request.PathWrites, 0)
		var r request.Request
		r, frames = request.Next(frames)
		switch {
		case request.IsNodeRead(r.Op):
		case r.Op == jute.OpSync, r.Op == request.OpResumeLocal:
			s.tellQuorum(ForQuorum{Call: Confirm, Last: s.last})
		case r.Op == request.OpResume && s.service.Tracing.Enabled:
			s.sequenceTracedResume(conn.Session, r, session.Local)
		case r.Op == request.OpResume:
			valid := s.sessions.Resume(conn.Session, conn.TimeoutMillis, session.Local)
			s.out.Verdicts = append(s.out.Verdicts, message.Verdict(s.service, valid))
			s.tellQuorum(ForQuorum{Call: Confirm, Last: s.last})
		default:
			s.validator.pending.Expect(s.lookahead.Hint(r.Op))
			s.sequenceWrite(conn.Session, session.Local, r, job.Who, sessionStatus)
		}
	}
}

// sequenceForwarded gives each of a learner's requests a txn or an answer, in order: the learner waits for each in turn.
func (s *Stage) sequenceForwarded(f *message.Forwarded) {
	s.out.Sequenced = append(s.out.Sequenced, f)
	s.lookahead.Reset()
	for d := jute.NewDecoder(f.Packets.B); len(d.Rest()) > 0 && s.takesWrites(); {
		s.lookahead.Forwarded(s.validator.tree, d.Rest())
		var packet request.Forwarded
		packet.Decode(&d)
		s.validator.pending.Expect(s.lookahead.Hint(packet.Op))
		isCurrent, route := s.isCurrent(packet.Stream), session.RouteOf(f.Link, packet.Stream)
		switch {
		case packet.Op == jute.OpSync: // Even one from an old stream, since an observer master counts the answers.
			s.propose() // The answer follows the COMMIT of what has been proposed.
			s.tellQuorum(ForQuorum{Call: AnswerSync, Link: f.Link})
		case !isCurrent:
		case packet.IsRevalidate():
			valid := s.sequenceResume(packet.Session, packet.Request, route)
			s.propose()
			s.tellQuorum(ForQuorum{Call: AnswerRevalidate, Link: f.Link, Session: packet.Session, Valid: valid})
		case packet.Op == request.OpResume:
			s.sequenceTracedResume(packet.Session, packet.Request, route)
		default:
			sessionStatus := jute.SessionMoved
			if string(packet.Who) != replication.SessionMovedIdentities {
				sessionStatus = s.statusOfForwarded(packet.Session, route)
			}
			s.sequenceWrite(packet.Session, route, packet.Request, s.identities(packet.Who), sessionStatus)
		}
	}
}

// isCurrent is false for a stream whose sender has since opened another. The sender then forwards again whatever has no txn.
func (s *Stage) isCurrent(stream replication.Stream) bool {
	if !stream.IsMarked() || stream == s.lastStream {
		return true
	}
	if stream < s.streams[stream.Sender()] {
		return false
	}
	s.streams[stream.Sender()], s.lastStream = stream, stream
	return true
}

// sequenceResume gives a session to a new route, and logs that. A server with an older connection of the session
// learns of the move from that txn, also if it hears of it only after an election.
func (s *Stage) sequenceResume(id jute.SessionID, r request.Request, route session.Route) (valid bool) {
	body := jute.NewDecoder(r.Body)
	valid = s.sessions.Resume(id, body.Int32(), route)
	if valid {
		s.addErrorTxn(id, r.Xid, txn.ResumeCode)
	}
	return valid
}

// sequenceTracedResume is for a server that waits for a txn in either case.
func (s *Stage) sequenceTracedResume(id jute.SessionID, r request.Request, route session.Route) {
	if valid := s.sequenceResume(id, r, route); !valid {
		s.addErrorTxn(id, r.Xid, jute.SessionExpired)
	}
}

// statusOfForwarded takes a session that it has never heard of to be local to the learner, if there may be such.
func (s *Stage) statusOfForwarded(id jute.SessionID, route session.Route) jute.Code {
	status := s.sessions.Check(id, route)
	if status == jute.SessionExpired && s.state.Local.Enabled() && !s.ended.has(id) {
		return jute.OK
	}
	return status
}

func (s *Stage) identities(encoded []byte) []auth.Identity {
	if !bytes.Equal(encoded, s.lastWhoEncoded) {
		s.lastWho, s.lastWhoEncoded = request.DecodeIdentities(encoded), append(s.lastWhoEncoded[:0], encoded...)
	}
	return s.lastWho
}

// sequenceWrite adds one txn to the batch. sessionStatus is OK unless the session has expired or moved.
func (s *Stage) sequenceWrite(id jute.SessionID, route session.Route, r request.Request, who []auth.Identity, sessionStatus jute.Code) {
	if !s.takesWrites() {
		return
	}
	// A learner tells the txns of a session's old connection by this code, so no other error may come first.
	if sessionStatus == jute.SessionMoved && r.Op != jute.OpCloseSession && r.Op != jute.OpCreateSession {
		s.addErrorTxn(id, r.Xid, jute.SessionMoved)
		return
	}
	v := &s.validator
	v.who, v.sessionStatus = who, sessionStatus
	switch r.Op {
	case jute.OpReconfig:
		s.sequenceReconfig(id, r)
		return
	case jute.OpCreateSession:
		body := jute.NewDecoder(r.Body)
		s.sessions.Add(id, body.Int32(), route)
	case jute.OpCloseSession:
		s.sessions.Remove(id)
		s.noteEnded(id)
	}
	v.isLocal = s.state.Local.Enabled() && !s.sessions.Has(id)
	s.endTxn(v.appendTxn(s.beginTxn(id, r.RequestHeader), r.Body))
}
