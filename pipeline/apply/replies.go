package apply

import (
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// answerTxn replies to the oldest request if the txn that has just been applied is its result, and reports whether it did.
func (s *Stage) answerTxn() bool {
	job, x, result := s.oldest, &s.txn, s.result
	if job == nil {
		return false
	}
	r, rest := request.Next(job.Unanswered)
	if !isResultOf(x, job, r) {
		return false
	}
	code := failureOf(x)
	if s.options.Audit && r.Op != request.OpResume {
		s.auditRequest(job, r, code != jute.OK)
	}
	switch {
	case r.Op == request.OpResume:
		s.answerHandshake(x.IsResume())
	case r.Op == jute.OpCreateSession:
		s.answerHandshake(code == jute.OK)
	case code == jute.SessionMoved:
		result.Deliver(job.Conn, message.SessionMoved)
	case x.Type == jute.OpError:
		result.AddReply(job.Conn, request.AppendReply(result.Bytes, r.Xid, x.Zxid, code))
	default:
		b, start := request.BeginReply(result.Bytes, r.Xid, x.Zxid, jute.OK)
		if r.Op == jute.OpMulti {
			b = s.appendMultiResults(b, r.Body, code != jute.OK)
		} else if r.Op != jute.OpCloseSession {
			b = s.appendResult(b, r.Op, 0)
		}
		result.AddReply(job.Conn, jute.EndFrame(b, start))
	}
	s.readsAhead.Skip()
	s.firstWrite = waitingWrite{}
	s.moveOn(rest)
	return true
}

// makesTxn reports whether the answer to a request of a job is a txn.
func makesTxn(job *message.Job, op jute.Op) bool {
	return request.IsWrite(op) || op == jute.OpCreateSession || op == request.OpResume && job.SentIn.Tracing.Enabled
}

// isResultOf reports whether x is the txn of r, which is the first of this server's requests to lack one. A leader sends
// no reply of its own: the session, the cxid and the type are all that Java has to go by. Those may also fit a request on
// another connection of the session, if its client starts its xids anew. With Tracing, that one's txn is told apart: it comes
// before the resume of r's connection, or it says that the session has moved while r's connection has seen no later resume.
func isResultOf(x *txn.Txn, job *message.Job, r request.Request) bool {
	if x.Session != job.Conn.Session || x.Cxid != r.Xid || !makesTxn(job, r.Op) {
		return false
	}
	if sent := job.SentIn; sent.Tracing.Enabled {
		if x.Zxid.Epoch() != sent.EpochStart.Epoch() || failureOf(x) == jute.SessionMoved && !job.Conn.Superseded.Load() {
			return false
		}
	}
	return canResultIn(r.Op, x)
}

func canResultIn(asked jute.Op, x *txn.Txn) bool {
	result := x.Type
	if result == jute.OpError {
		return asked == request.OpResume || !x.IsResume()
	}
	return asked == result || (txn.IsCreate(asked) && txn.IsCreate(result))
}

// failureOf returns the first error in x, or OK.
func failureOf(x *txn.Txn) jute.Code {
	for i := range x.Ops {
		if x.Ops[i].Type == jute.OpError {
			return x.Ops[i].Code
		}
	}
	return jute.OK
}

// appendResult appends what a request of type op returns, from entry i of the txn.
func (s *Stage) appendResult(b []byte, op jute.Op, i int) []byte {
	switch {
	case op == jute.OpDelete, op == jute.OpCheck:
		return b
	case op == jute.OpCreate:
		return jute.AppendBuffer(b, s.txn.Ops[i].Path)
	case op == jute.OpReconfig:
		b = jute.AppendBuffer(b, s.txn.Ops[i].Data)
	case txn.IsCreate(op):
		b = jute.AppendBuffer(b, s.txn.Ops[i].Path)
	}
	return s.effects.Stats[i].Append(b)
}

func (s *Stage) appendMultiResults(b, requestBody []byte, failed bool) []byte {
	// The txn does not say which creates asked for a Stat.
	s.entries, _ = request.DecodeMulti(s.entries[:0], requestBody)
	for i := range s.txn.Ops {
		op := &s.txn.Ops[i]
		if failed {
			b = jute.AppendInt32(jute.MultiHeader{Op: jute.OpError, Code: op.Code}.Append(b), op.Code)
			continue
		}
		kind := op.Type
		if txn.IsCreate(kind) && (kind != jute.OpCreate || (i < len(s.entries) && s.entries[i].Op == jute.OpCreate2)) {
			kind = jute.OpCreate2
		}
		b = s.appendResult(jute.MultiHeader{Op: kind}.Append(b), kind, i)
	}
	return jute.AppendMultiEnd(b)
}
