package frontend

import (
	"slices"

	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/request"
)

// staysLocal reports whether the leader need not see this write of a local session, and if so, its reply's code.
func (c *connection) staysLocal(r request.Request) (_ jute.Code, stays bool) {
	switch {
	case r.Op == jute.OpCloseSession:
		return jute.OK, true
	case c.f.isReadOnly():
		return jute.NotReadOnly, true
	case c.f.options.UpgradeSessions, r.Op == jute.OpMulti: // As in Java, the leader refuses just that entry of a multi.
		return jute.OK, false
	}
	return jute.EphemeralOnLocalSession, createsEphemeral(r)
}

func (c *connection) answerLocally(out []byte, r request.Request, code jute.Code) (_ []byte, err error) {
	if c.inFlight.Items > 0 {
		c.keepWaiting(forReplies)
		return out, nil
	}
	if r.Op == jute.OpCloseSession {
		c.f.state.Local.Remove(c.Session)
		err = errSessionEnded
	}
	return request.AppendReply(out, r.Xid, c.f.reader.Tree.Zxid(), code), err
}

// upgradeIfNeeded makes a local session global, ahead of its first ephemeral.
func (c *connection) upgradeIfNeeded(r request.Request) error {
	if !c.f.options.UpgradeSessions || !createsEphemeral(r) {
		return nil
	}
	if wasLive := c.f.state.Local.Remove(c.Session); !wasLive {
		return errSessionEnded
	}
	c.sendJob() // The requests before this one are still a local session's.
	c.Local.Store(false)
	c.sendSessionRequest(jute.OpCreateSession)
	return nil
}

func createsEphemeral(r request.Request) bool {
	var writes []request.Write
	if r.Op == jute.OpMulti {
		writes, _ = request.DecodeMulti(nil, r.Body)
	} else if txn.IsCreate(r.Op) {
		d := jute.NewDecoder(r.Body)
		writes = make([]request.Write, 1)
		writes[0].Decode(r.Op, &d)
	}
	return slices.ContainsFunc(writes, func(w request.Write) bool {
		return (w.Op == jute.OpCreate || w.Op == jute.OpCreate2) && w.IsEphemeral()
	})
}
