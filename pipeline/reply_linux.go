package pipeline

import (
	"rookery/internal/model/txn"
	"rookery/jute"
)

// answerRequest answers the oldest request, which requestReady has cleared.
func (a *applyStage) answerRequest() {
	j := a.jobs.first()
	c, out := j.client, a.out
	r, rest := nextRequest(a.frames)
	switch {
	case j.dropped:
		rest = nil
	case r.Op == opResume:
		a.syncs.pop()
		action := handshakeRefused
		if a.verdicts.pop() == sessionValid && a.p.tree.HasSession(c.session) {
			action = handshakeAccepted
		}
		out.deliver(c).action = action
	case r.Op == opResumeLocal:
		a.syncs.pop()
		out.deliver(c).action = handshakeAccepted
	case r.Op == jute.OpSync:
		a.syncs.pop()
		path := jute.NewDecoder(r.body)
		b, start := beginReply(out.bytes, r.Xid, a.p.tree.Zxid(), jute.OK)
		out.reply(c, jute.EndFrame(jute.AppendBuffer(b, path.Buffer()), start))
	case !c.gone.Load():
		a.readsAhead.requests(a.p.tree, a.frames, nodeReads, 0)
		b, armed := a.p.appendNodeRead(out.bytes, r, j.who)
		out.reply(c, b)
		if armed.kind != 0 {
			out.arm(c, armed)
		}
	}
	a.passRequest(rest)
}

func (a *applyStage) passRequest(rest []byte) {
	a.frames = rest
	if len(rest) > 0 {
		return
	}
	a.readsAhead.warm = 0
	j := a.jobs.pop()
	j.releaseFrames()
	a.out.finish(j)
	if !a.jobs.empty() {
		a.frames = a.jobs.first().frames.B
	}
}

// answerTxn replies to the oldest request if the txn just applied is its result.
// A leader sends no reply of its own: session and cxid are all there is to go by.
func (a *applyStage) answerTxn() {
	if a.jobs.empty() {
		return
	}
	c, x := a.jobs.first().client, &a.txn
	r, rest := nextRequest(a.frames)
	if x.Session != c.session || x.Cxid != r.Xid || !canResultIn(r.Op, x.Type) {
		return
	}
	code := failureOf(x)
	if a.p.audit != nil {
		a.auditRequest(a.jobs.first(), r, code != jute.OK)
	}
	switch {
	case r.Op == jute.OpCreateSession && code == jute.OK:
		a.out.deliver(c).action = handshakeAccepted
	case r.Op == jute.OpCreateSession:
		a.out.deliver(c).action = handshakeRefused
	case code == jute.SessionMoved:
		a.out.deliver(c).action = sessionMoved
	case x.Type == jute.OpError:
		a.out.reply(c, jute.EndFrame(beginReply(a.out.bytes, r.Xid, x.Zxid, code)))
	default:
		b, start := beginReply(a.out.bytes, r.Xid, x.Zxid, jute.OK)
		if r.Op == jute.OpMulti {
			b = a.appendMultiResults(b, r.body, code != jute.OK)
		} else if r.Op != jute.OpCloseSession {
			b = a.appendResult(b, r.Op, 0)
		}
		a.out.reply(c, jute.EndFrame(b, start))
	}
	a.readsAhead.warm--
	a.passRequest(rest)
}

func canResultIn(request, result jute.Op) bool {
	if result == jute.OpError {
		return isWrite(request) || request == jute.OpCreateSession
	}
	return request == result || (txn.IsCreate(request) && txn.IsCreate(result))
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

// appendResult appends what a request of type op returns, from entry i of the txn just applied.
func (a *applyStage) appendResult(b []byte, op jute.Op, i int) []byte {
	switch {
	case op == jute.OpDelete, op == jute.OpCheck:
		return b
	case op == jute.OpCreate:
		return jute.AppendBuffer(b, a.txn.Ops[i].Path)
	case op == jute.OpReconfig:
		b = jute.AppendBuffer(b, a.txn.Ops[i].Data)
	case txn.IsCreate(op):
		b = jute.AppendBuffer(b, a.txn.Ops[i].Path)
	}
	return a.effects.Stats[i].Append(b)
}

func (a *applyStage) appendMultiResults(b, requestBody []byte, failed bool) []byte {
	// The txn does not say which creates asked for a Stat.
	a.entries, _ = decodeMulti(a.entries[:0], requestBody)
	for i := range a.txn.Ops {
		op := &a.txn.Ops[i]
		if failed {
			b = jute.AppendInt32(jute.MultiHeader{Op: jute.OpError, Code: op.Code}.Append(b), op.Code)
			continue
		}
		kind := op.Type
		if txn.IsCreate(kind) && (kind != jute.OpCreate || (i < len(a.entries) && a.entries[i].op == jute.OpCreate2)) {
			kind = jute.OpCreate2
		}
		b = a.appendResult(jute.MultiHeader{Op: kind}.Append(b), kind, i)
	}
	return jute.AppendMultiEnd(b)
}

// beginReply appends a frame's length and the reply header. jute.EndFrame finishes it.
func beginReply(b []byte, xid jute.Xid, zxid jute.Zxid, code jute.Code) (_ []byte, start int) {
	b, start = jute.BeginFrame(b)
	return jute.ReplyHeader{Xid: xid, Zxid: zxid, Code: code}.Append(b), start
}

// appendNotification appends a whole watch event.
func appendNotification(b []byte, zxid jute.Zxid, event jute.EventType, path []byte) []byte {
	const syncConnected int32 = 3
	b, start := beginReply(b, jute.XidNotification, zxid, jute.OK)
	return jute.EndFrame(jute.AppendBuffer(jute.AppendInt32(jute.AppendInt32(b, event), syncConnected), path), start)
}
