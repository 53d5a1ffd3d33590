package pipeline

import (
	"rookery/internal/model/txn"
	"rookery/internal/security/audit"
	"rookery/jute"
)

// recordAudited may wait for the audit log's disk, so it needs the tree unlocked and the stage's own goroutine.
func (a *applyStage) recordAudited() {
	for _, event := range a.audited {
		a.p.audit.Record(event)
	}
	a.audited = nil
}

// auditRequest notes what became of r, whose txn has just been applied. As in
// Java, only the server that the client is connected to knows who asked.
func (a *applyStage) auditRequest(j *job, r request, failed bool) {
	c := j.client
	event := audit.Event{Session: c.session, User: a.p.authority.Users(j.who), IP: c.conn.RemoteAddr().Addr(), Failed: failed}
	switch {
	case r.Op == jute.OpReconfig:
		event.Operation = audit.Reconfig
		if !failed {
			event.Path = string(a.txn.Ops[0].Path)
		}
		a.audited = append(a.audited, event)
	case r.Op == jute.OpMulti && failed:
		event.Operation = audit.Multi
		a.audited = append(a.audited, event)
	case r.Op == jute.OpMulti:
		a.entries, _ = decodeMulti(a.entries[:0], r.body)
		for i := range min(len(a.entries), len(a.txn.Ops)) {
			a.auditWrite(event, &a.entries[i], a.txn.Ops[i].Path)
		}
	case r.Op != jute.OpCreateSession && r.Op != jute.OpCloseSession:
		var w writeRequest
		d := jute.NewDecoder(r.body)
		w.decode(r.Op, &d)
		if !failed {
			w.path = a.txn.Ops[0].Path // It has the suffix of a sequential node.
		}
		a.auditWrite(event, &w, w.path)
	}
}

func (a *applyStage) auditWrite(event audit.Event, w *writeRequest, path []byte) {
	event.Path = string(path)
	switch {
	case txn.IsCreate(w.op):
		event.Operation, event.NodeType = audit.Create, audit.NodeType(int32(w.mode))
	case w.op == jute.OpDelete:
		event.Operation = audit.Delete
	case w.op == jute.OpSetData:
		event.Operation = audit.SetData
	case w.op == jute.OpSetACL:
		d := jute.NewDecoder(w.acl)
		event.Operation, event.ACL = audit.SetACL, d.ACLs()
	default:
		return
	}
	a.audited = append(a.audited, event)
}

// auditEphemerals notes the nodes that went with the session just closed.
func (a *applyStage) auditEphemerals() {
	user := a.p.audit.ServerUser()
	for _, change := range a.effects.Changes {
		if change.Type == jute.NodeDeleted {
			a.audited = append(a.audited, audit.Event{Session: a.txn.Session, User: user, Operation: audit.DeleteEphemeral, Path: string(change.Path)})
		}
	}
}
