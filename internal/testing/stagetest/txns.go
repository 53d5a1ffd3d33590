package stagetest

import (
	"testing"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
	"rookery/pipeline/shared"
)

// Create returns the op that creates an empty znode with an open ACL.
func Create(path string) txn.Op {
	return txn.Op{Type: jute.OpCreate, Path: []byte(path), ACL: tree.OpenACL.Encoded, Version: -1}
}

// Ephemeral is Create for an ephemeral znode.
func Ephemeral(path string) txn.Op {
	op := Create(path)
	op.Ephemeral = true
	return op
}

// Private is Create for a znode that no client of a test may use.
func Private(path string) txn.Op {
	op := Create(path)
	op.ACL = jute.AppendACLs(nil, []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: "other:hash"}})
	return op
}

// SetData returns the op that gives a znode a value and version 1.
func SetData(path, value string) txn.Op {
	return txn.Op{Type: jute.OpSetData, Path: []byte(path), Data: []byte(value), Version: 1}
}

// Delete returns the op that deletes a znode.
func Delete(path string) txn.Op { return txn.Op{Type: jute.OpDelete, Path: []byte(path)} }

// Refusal returns the op of an error txn.
func Refusal(code jute.Code) txn.Op { return txn.Op{Type: jute.OpError, Code: code} }

// The ops that begin and end a session.
var (
	CreateSession = txn.Op{Type: jute.OpCreateSession, TimeoutMillis: TimeoutMillis}
	CloseSession  = txn.Op{Type: jute.OpCloseSession}
)

// Txn encodes a txn with no digest. More than one op makes a multi.
func Txn(zxid jute.Zxid, session jute.SessionID, cxid jute.Xid, ops ...txn.Op) []byte {
	header := txn.Header{Zxid: zxid, Session: session, Cxid: cxid, Type: ops[0].Type}
	switch {
	case header.Type == jute.OpCloseSession:
		return header.Append(nil)
	case len(ops) == 1:
		return ops[0].Append(header.Append(nil))
	}
	header.Type = jute.OpMulti
	payload := jute.AppendInt32(header.Append(nil), int32(len(ops)))
	for i := range ops {
		payload = ops[i].AppendEntry(payload)
	}
	return payload
}

// Batch seals encoded txns.
func Batch(txns ...[]byte) *txn.Batch {
	batch := txn.NewBatch()
	for _, payload := range txns {
		batch.Add(txn.ZxidOf(payload), payload)
	}
	batch.Seal()
	return batch
}

// Next returns a batch with a txn of Session for each op, numbered on from the last that was applied. They answer no request.
func Next(state *shared.State, ops ...txn.Op) *txn.Batch {
	var txns [][]byte
	for i, op := range ops {
		txns = append(txns, Txn(state.Watermarks.Applied.Get()+jute.Zxid(i+1), Session, 0, op))
	}
	return Batch(txns...)
}

// Apply stands in for the apply stage. It changes the tree and posts the changes, and wakes nobody.
func Apply(t testing.TB, state *shared.State, batch *txn.Batch) {
	t.Helper()
	contents, result := state.Tree.Write()
	defer state.Tree.EndWrite(result)
	for zxid, payload := range batch.All() {
		var x txn.Txn
		var effects tree.Effects
		Must(t, x.Decode(payload))
		contents.Apply(&x, &effects)
		contents.Logged.Txns++
		contents.Logged.Bytes += int64(len(payload))
		result.AddChanges(zxid, effects.Changes)
		state.Watermarks.Applied.Set(zxid)
	}
}
