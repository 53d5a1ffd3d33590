package pipeline

import (
	"fmt"
	"slices"

	members "rookery/internal/model/membership"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/security/auth"
	"rookery/jute"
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

// sequenceReconfig adds the txn for a reconfig request to the batch. It needs the tree's read lock.
func (s *sequencer) sequenceReconfig(id jute.SessionID, r request, who []auth.Identity, standing jute.Code) {
	v := &s.validator
	v.who = who
	path := []byte(tree.ConfigPath)
	next, text, code := s.checkReconfig(r.body, standing)
	var node *tree.Entry
	if code == jute.OK {
		node, code = v.find(path, jute.PermWrite)
	}
	if code != jute.OK {
		out := s.beginTxn(id, jute.RequestHeader{Xid: r.Xid, Op: jute.OpError})
		s.endTxn(jute.AppendInt32(v.header.Append(out), code))
		return
	}
	out := s.beginTxn(id, r.RequestHeader)
	op := txn.Op{Type: jute.OpReconfig, Path: path, Data: text, Version: jute.AnyVersion}
	v.draft.SetData(&v.header, &op, node)
	s.proposedVersion = next.Version
	s.quorum.(replication.Reconfigurer).Reconfigure(next)
	s.endTxn(txn.AppendDigest(op.Append(v.header.Append(out)), v.draft.Digest()))
}

// checkReconfig makes Java's checks in Java's order, but for the ACL, which comes last.
// It returns the new membership, and its text for the txn.
func (s *sequencer) checkReconfig(body []byte, standing jute.Code) (*members.Config, []byte, jute.Code) {
	d := jute.NewDecoder(body)
	r := reconfigRequest{joining: d.Buffer(), leaving: d.Buffer(), whole: d.Buffer(), from: jute.Zxid(d.Int64())}
	quorum, replicated := s.quorum.(replication.Reconfigurer)
	switch {
	case d.Err() != nil:
		return nil, nil, jute.MarshallingError
	case !s.p.config.Reconfig:
		return nil, nil, jute.ReconfigDisabled
	case standing != jute.OK:
		return nil, nil, standing
	case !replicated:
		return nil, nil, jute.Unimplemented
	}
	roster := quorum.Roster()
	switch {
	case roster.Members.Version < s.proposedVersion:
		return nil, nil, jute.ReconfigInProgress
	case r.from != -1 && r.from != roster.Members.Version:
		return nil, nil, jute.BadVersion
	}
	next, err := r.applyTo(roster.Members, s.p.config.Ensemble.MinVoters)
	if err != nil {
		s.p.logger.Debug("refused a reconfiguration", "reason", err.Error())
		return nil, nil, jute.BadArguments
	}
	if !next.IsQuorum(func(id members.ServerID) bool { return slices.Contains(roster.InSync, id) }) {
		return nil, nil, jute.NewConfigNoQuorum
	}
	next = next.WithVersion(s.next)
	if r.whole == nil {
		return next, next.TextAfterChange(roster.Members), jute.OK
	}
	return next, next.Text(), jute.OK
}

func (r *reconfigRequest) applyTo(current *members.Config, minVoters int) (next *members.Config, err error) {
	switch {
	case len(r.joining)+len(r.leaving)+len(r.whole) > maxConfigBytes:
		err = fmt.Errorf("the request is over %d bytes", maxConfigBytes)
	case r.whole != nil:
		next, err = members.ParseList(string(r.whole))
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
