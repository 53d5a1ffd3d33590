package tree

import (
	"bytes"

	"rookery/jute"
)

// ACL is a list of entries that nodes share. It never changes.
type ACL struct {
	Entries []jute.ACL
	// Encoded is Entries as a Jute vector.
	Encoded []byte
	// Anyone holds the permissions that need no identity.
	Anyone jute.Perms
}

func worldACL(perms jute.Perms) []byte {
	return jute.AppendACLs(nil, []jute.ACL{{Perms: perms, Scheme: "world", ID: "anyone"}})
}

// OpenACL lets anyone do anything.
var OpenACL = newACL(worldACL(jute.PermAll))

func newACL(encoded []byte) *ACL {
	d := jute.NewDecoder(encoded)
	acl := &ACL{Entries: d.ACLs(), Encoded: bytes.Clone(encoded)}
	for _, entry := range acl.Entries {
		if entry.Scheme == "world" && entry.ID == "anyone" {
			acl.Anyone |= entry.Perms
		}
	}
	return acl
}

type aclID uint32

const openACLID aclID = 0

// aclTable stores each distinct ACL once, for as long as a node has it.
type aclTable struct {
	slots     []aclSlot
	ids       map[string]aclID
	free      []aclID
	footprint int64
}

type aclSlot struct {
	acl   *ACL
	users int
}

func newACLTable() aclTable {
	return aclTable{slots: []aclSlot{openACLID: {acl: OpenACL}}, ids: map[string]aclID{}}
}

func (a *aclTable) find(encoded []byte) (aclID, bool) {
	// Java reads a null list as open.
	if bytes.Equal(encoded, OpenACL.Encoded) || string(encoded) == "\xff\xff\xff\xff" {
		return openACLID, true
	}
	id, ok := a.ids[string(encoded)]
	return id, ok
}

func (a *aclTable) acquire(encoded []byte) aclID {
	id, ok := a.find(encoded)
	if !ok {
		if n := len(a.free); n > 0 {
			id, a.free = a.free[n-1], a.free[:n-1]
		} else {
			id, a.slots = aclID(len(a.slots)), append(a.slots, aclSlot{})
		}
		a.slots[id].acl, a.ids[string(encoded)] = newACL(encoded), id
		a.footprint += aclFootprint(encoded)
	}
	return a.retain(id)
}

func (a *aclTable) retain(id aclID) aclID {
	a.slots[id].users++
	return id
}

func (a *aclTable) release(id aclID) {
	slot := &a.slots[id]
	slot.users--
	if slot.users == 0 && id != openACLID {
		delete(a.ids, string(slot.acl.Encoded))
		a.footprint -= aclFootprint(slot.acl.Encoded)
		slot.acl = nil
		a.free = append(a.free, id)
	}
}

// shared returns the table's copy of an ACL, or a new one that is not in the table.
func (a *aclTable) shared(encoded []byte) *ACL {
	if id, ok := a.find(encoded); ok {
		return a.slots[id].acl
	}
	return newACL(encoded)
}
