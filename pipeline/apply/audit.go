package apply

import (
	"rookery/internal/model/txn"
	"rookery/internal/security/audit"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/request"
)

// auditRequest notes what became of r, whose txn has just been applied. As in
// Java, only the server that the client is connected to knows who asked.
func (s *Stage) auditRequest(job *message.Job, r request.Request, failed bool) {
	event := audit.Event{Session: job.Conn.Session, User: s.state.Authority.Users(job.Who), IP: job.From, Failed: failed}
	switch {
	case r.Op == jute.OpReconfig:
		event.Operation = audit.Reconfig
		if !failed {
			event.Path = string(s.txn.Ops[0].Path)
		}
		s.out.Audit = append(s.out.Audit, event)
	case r.Op == jute.OpMulti && failed:
		event.Operation = audit.Multi
		s.out.Audit = append(s.out.Audit, event)
	case r.Op == jute.OpMulti:
		s.entries, _ = request.DecodeMulti(s.entries[:0], r.Body)
		for i := range min(len(s.entries), len(s.txn.Ops)) {
			s.auditWrite(event, &s.entries[i], s.txn.Ops[i].Path)
		}
	case r.Op != jute.OpCreateSession && r.Op != jute.OpCloseSession:
		var w request.Write
		d := jute.NewDecoder(r.Body)
		w.Decode(r.Op, &d)
		if !failed {
			w.Path = s.txn.Ops[0].Path // It has the suffix of a sequential node.
		}
		s.auditWrite(event, &w, w.Path)
	}
}

func (s *Stage) auditWrite(event audit.Event, w *request.Write, path []byte) {
	event.Path = string(path)
	switch {
	case txn.IsCreate(w.Op):
		event.Operation, event.NodeType = audit.Create, audit.NodeType(int32(w.Mode))
	case w.Op == jute.OpDelete:
		event.Operation = audit.Delete
	case w.Op == jute.OpSetData:
		event.Operation = audit.SetData
	case w.Op == jute.OpSetACL:
		d := jute.NewDecoder(w.ACL)
		event.Operation, event.ACL = audit.SetACL, d.ACLs()
	default:
		return
	}
	s.out.Audit = append(s.out.Audit, event)
}

// auditEphemerals notes the nodes that went with the session that has just been closed.
func (s *Stage) auditEphemerals() {
	for _, change := range s.effects.Changes {
		if change.Type == jute.NodeDeleted {
			s.out.Audit = append(s.out.Audit, audit.Event{
				Session: s.txn.Session, User: s.options.ServerUser, Operation: audit.DeleteEphemeral, Path: string(change.Path),
			})
		}
	}
}
