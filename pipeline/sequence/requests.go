package sequence

import (
	"bytes"

	"rookery/internal/model/session"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// sequenceJob takes the requests of one of this server's own clients. Its reads are left to apply.
func (s *Stage) sequenceJob(job *message.Job) {
	s.out.Jobs = append(s.out.Jobs, job)
	conn := job.Conn
	job.Dropped = !s.takesWrites() || conn.Superseded.Load()
	if job.Dropped {
		return
	}
	sessionStatus := jute.OK
	if !job.Local {
		sessionStatus = s.sessions.Check(conn.Session, session.Local)
	}
	for frames := job.Unanswered; len(frames) > 0; {
		s.lookahead.Requests(s.validator.tree, frames, request.PathWrites, 0)
		var r request.Request
		r, frames = request.Next(frames)
		switch {
		case request.IsNodeRead(r.Op):
		case r.Op == jute.OpSync, r.Op == request.OpResumeLocal:
			s.tellQuorum(ForQuorum{Call: Confirm, Last: s.last})
		case r.Op == request.OpResume:
			valid := s.sessions.Resume(conn.Session, conn.TimeoutMillis, session.Local)
			s.out.Verdicts = append(s.out.Verdicts, message.Verdict(s.service, valid))
			s.tellQuorum(ForQuorum{Call: Confirm, Last: s.last})
		default:
			s.sequenceWrite(conn.Session, session.Local, r, job.Who, sessionStatus)
		}
	}
}

// sequenceForwarded gives each of a learner's requests a txn or an answer, in order: the learner waits for each in turn.
func (s *Stage) sequenceForwarded(f *message.Forwarded) {
	s.out.Sequenced = append(s.out.Sequenced, f)
	for d := jute.NewDecoder(f.Packets.B); len(d.Rest()) > 0 && s.takesWrites(); {
		var packet request.Forwarded
		packet.Decode(&d)
		switch packet.Op {
		case request.OpResume:
			body := jute.NewDecoder(packet.Body)
			valid := s.sessions.Resume(packet.Session, body.Int32(), f.Link)
			s.tellQuorum(ForQuorum{Call: AnswerRevalidate, Link: f.Link, Session: packet.Session, Valid: valid})
		case jute.OpSync:
			s.propose() // The answer follows the COMMIT of what has been proposed.
			s.tellQuorum(ForQuorum{Call: AnswerSync, Link: f.Link})
		default:
			sessionStatus := jute.SessionMoved
			if string(packet.Who) != replication.SessionMovedIdentities {
				sessionStatus = s.statusOfForwarded(packet.Session, f.Link)
			}
			s.sequenceWrite(packet.Session, f.Link, packet.Request, s.identities(packet.Who), sessionStatus)
		}
	}
}

// statusOfForwarded takes a session that it has never heard of to be local to the learner, if there may be such.
func (s *Stage) statusOfForwarded(id jute.SessionID, link replication.LinkID) jute.Code {
	status := s.sessions.Check(id, link)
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
