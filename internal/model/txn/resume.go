package txn

import "rookery/jute"

// A leader logs the resume of a session as an error txn, which every ZooKeeper reads and which changes nothing. Its
// code is one that no request can end in. Its cxid is negative, unlike a write's, and tells the server that has the
// client which of its resumes this is.

// ResumeCode is the code of that txn.
const ResumeCode = jute.ConnectionLoss

// UnknownResumer is the cxid if the server that had the client did not give one.
const UnknownResumer jute.Xid = -1000

// ResumeXid returns the cxid of a server's resume. Each server counts them from a random number. It is below UnknownResumer.
func ResumeXid(count uint32) jute.Xid { return UnknownResumer - 1 - jute.Xid(count%(1<<30)) }

// IsResume reports whether t says that its session has a new connection.
func (t *Txn) IsResume() bool { return t.Type == jute.OpError && t.Ops[0].Code == ResumeCode }
