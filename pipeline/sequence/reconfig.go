package sequence

import (
	"fmt"
	"slices"

	"rookery/internal/model/membership"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/jute"
	"rookery/pipeline/request"
)

// maxConfigBytes bounds the lists in a reconfig request, which are parsed before its ACL
// is checked, and the membership that results, which every vote carries.
const maxConfigBytes = 64 << 10

// reconfigRequest is a decoded reconfig request. Unless whole is nil, it replaces the membership.
type reconfigRequest struct {
	joining, leaving, whole []byte
	// from is the version that the client expects, or -1.
	from jute.Zxid
}

// sequenceReconfig adds the txn for a reconfig request to the batch.
func (s *Stage) sequenceReconfig(id jute.SessionID, r request.Request) {
	v, path := &s.validator, []byte(tree.ConfigPath)
	next, text, code := s.checkReconfig(r.Body)
	var node *tree.Entry
	if code == jute.OK {
		node, code = v.find(path, jute.PermWrite)
	}
	if code != jute.OK {
		s.addErrorTxn(id, r.Xid, code)
		return
	}
	out := s.beginTxn(id, r.RequestHeader)
	op := txn.Op{Type: jute.OpReconfig, Path: path, Data: text, Version: jute.AnyVersion}
	v.pending.SetData(&v.header, &op, node)
	s.proposedMembers = next.Version
	s.tellQuorum(ForQuorum{Call: Reconfigure, Members: next})
	s.endTxn(txn.AppendDigest(op.Append(v.header.Append(out)), v.pending.Digest()))
}

// checkReconfig makes Java's checks in Java's order, but for the ACL, which comes last.
// It returns the new membership, and its text for the txn.
func (s *Stage) checkReconfig(body []byte) (*membership.Config, []byte, jute.Code) {
	d := jute.NewDecoder(body)
	r := reconfigRequest{joining: d.Buffer(), leaving: d.Buffer(), whole: d.Buffer(), from: jute.Zxid(d.Int64())}
	quorum, replicated := s.service.Leader.(replication.Reconfigurer)
	switch {
	case d.Err() != nil:
		return nil, nil, jute.MarshallingError
	case !s.options.Reconfig:
		return nil, nil, jute.ReconfigDisabled
	case s.validator.sessionStatus != jute.OK:
		return nil, nil, s.validator.sessionStatus
	case !replicated:
		return nil, nil, jute.Unimplemented
	}
	roster := quorum.Roster()
	switch {
	case roster.Members.Version < s.proposedMembers:
		return nil, nil, jute.ReconfigInProgress
	case r.from != -1 && r.from != roster.Members.Version:
		return nil, nil, jute.BadVersion
	}
	next, err := r.applyTo(roster.Members, s.options.MinVoters)
	if err != nil {
		s.state.Logger.Debug("refused a reconfiguration", "reason", err.Error())
		return nil, nil, jute.BadArguments
	}
	if !next.IsQuorum(func(id membership.ServerID) bool { return slices.Contains(roster.InSync, id) }) {
		return nil, nil, jute.NewConfigNoQuorum
	}
	next = next.WithVersion(s.next)
	if r.whole == nil {
		return next, next.TextAfterChange(roster.Members), jute.OK
	}
	return next, next.Text(), jute.OK
}

func (r *reconfigRequest) applyTo(current *membership.Config, minVoters int) (next *membership.Config, err error) {
	switch {
	case len(r.joining)+len(r.leaving)+len(r.whole) > maxConfigBytes:
		err = fmt.Errorf("the request is over %d bytes", maxConfigBytes)
	case r.whole != nil:
		next, err = membership.ParseList(string(r.whole))
	default:
		next, err = current.Change(string(r.joining), string(r.leaving))
	}
	switch {
	case err != nil:
		return nil, err
	case len(next.Voters()) < minVoters:
		return nil, fmt.Errorf("it leaves %d participants, and the least is %d; standaloneEnabled=false allows one", len(next.Voters()), minVoters)
	case len(next.Text()) > maxConfigBytes:
		return nil, fmt.Errorf("the new membership is over %d bytes", maxConfigBytes)
	}
	return next, nil
}
