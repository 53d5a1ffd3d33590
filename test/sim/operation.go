package sim

import (
	"fmt"

	"rookery/internal/model/txn"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// operation is what a client asks for. kind decides which fields count.
type operation struct {
	kind    jute.Op
	path    string
	data    []byte
	version int32
	mode    jute.CreateMode
	// watch is the flag of a read, and recursive the mode of an addWatch.
	watch, recursive bool
	entries          []operation
	// restored are the watches of a setWatches, by a client that has seen that zxid.
	restored zktest.Watches
	seen     jute.Zxid
	// joining and leaving are the lists of a reconfig.
	joining, leaving string
}

// superLogin lets a client change the membership.
const superLogin = "super:secret"

func (o *operation) isWrite() bool {
	switch o.kind {
	case jute.OpDelete, jute.OpSetData, jute.OpMulti, jute.OpReconfig, jute.OpCloseSession:
		return true
	}
	return txn.IsCreate(o.kind)
}

func (o *operation) isEphemeral() bool {
	return o.mode == jute.Ephemeral || o.mode == jute.EphemeralSequential
}

func (o *operation) isSequential() bool {
	return o.mode == jute.PersistentSequential || o.mode == jute.EphemeralSequential
}

func (o *operation) encode() zktest.Request {
	switch o.kind {
	case jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer:
		return zktest.CreateWith(o.kind, o.path, o.data, zktest.OpenACL, o.mode)
	case jute.OpDelete:
		return zktest.Delete(o.path, o.version)
	case jute.OpSetData:
		return zktest.SetData(o.path, o.data, o.version)
	case jute.OpCheck:
		return zktest.Check(o.path, o.version)
	case jute.OpMulti:
		return zktest.Multi(encodeAll(o.entries)...)
	case jute.OpMultiRead:
		return zktest.MultiRead(encodeAll(o.entries)...)
	case jute.OpExists:
		return zktest.Exists(o.path, o.watch)
	case jute.OpGetData:
		return zktest.GetData(o.path, o.watch)
	case jute.OpGetChildren:
		return zktest.GetChildren(o.path, o.watch)
	case jute.OpGetChildren2:
		return zktest.GetChildren2(o.path, o.watch)
	case jute.OpGetEphemerals:
		return zktest.GetEphemerals(o.path)
	case jute.OpGetAllChildrenNumber:
		return zktest.GetAllChildrenNumber(o.path)
	case jute.OpSync:
		return zktest.Sync(o.path)
	case jute.OpAddWatch:
		if o.recursive {
			return zktest.AddWatch(o.path, zktest.Recursive)
		}
		return zktest.AddWatch(o.path, zktest.Persistent)
	case jute.OpRemoveWatches:
		return zktest.RemoveWatches(o.path, zktest.AnyWatch)
	case jute.OpSetWatches2:
		return zktest.SetWatches2(o.seen, o.restored)
	case jute.OpReconfig:
		return zktest.Reconfig(o.joining, o.leaving, "", -1)
	case jute.OpAuth:
		return zktest.Auth("digest", superLogin)
	case jute.OpPing:
		return zktest.Ping()
	case jute.OpCloseSession:
		return zktest.CloseSession()
	}
	panic(fmt.Sprintf("no client sends opcode %d", o.kind))
}

func encodeAll(entries []operation) []zktest.Request {
	requests := make([]zktest.Request, len(entries))
	for i := range entries {
		requests[i] = entries[i].encode()
	}
	return requests
}

func (o operation) String() string {
	switch {
	case o.entries != nil:
		return fmt.Sprintf("op %d %v", o.kind, o.entries)
	case o.kind == jute.OpSetWatches2:
		return fmt.Sprintf("setWatches %+v since %v", o.restored, o.seen)
	case o.kind == jute.OpReconfig:
		return fmt.Sprintf("reconfig joining=%q leaving=%q", o.joining, o.leaving)
	case o.isWrite(), o.kind == jute.OpCheck:
		return fmt.Sprintf("op %d %q version=%d mode=%d", o.kind, o.path, o.version, o.mode)
	}
	return fmt.Sprintf("op %d %q watch=%t", o.kind, o.path, o.watch)
}
