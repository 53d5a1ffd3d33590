package zktest

import (
	"fmt"
	"slices"

	"rookery/jute"
)

// Reply is a decoded reply, notification or multi entry. The fields that its
// opcode does not have are zero.
type Reply struct {
	jute.ReplyHeader
	// Op is that of the request, or of the multi entry. It is zero in a notification.
	Op jute.Op
	// Event is zero except in a notification.
	Event jute.EventType
	Path  string
	// Data also holds a SASL token. It is nil if the server sent null.
	Data []byte
	Stat jute.Stat
	// Children also holds getEphemerals' paths. It is sorted.
	Children []string
	ACL      []jute.ACL
	// Count answers getAllChildrenNumber.
	Count int32
	// Identities answers whoAmI, as sorted "scheme:user".
	Identities []string
	// Entries answers multi and multiRead. Each has Op, Code and a body.
	Entries []Reply
}

// IsEvent reports whether r is a notification.
func (r *Reply) IsEvent() bool { return r.Xid == jute.XidNotification }

// Outcome returns r's code, or that of the first entry that failed.
func (r *Reply) Outcome() jute.Code {
	for i := range r.Entries {
		if code := r.Entries[i].Code; code != jute.OK {
			return code
		}
	}
	return r.Code
}

// String shows the fields that are set.
func (r Reply) String() string {
	if r.IsEvent() {
		return fmt.Sprintf("event %d %q zxid=%v", r.Event, r.Path, r.Zxid)
	}
	s := fmt.Sprintf("op %d xid=%d zxid=%v %v", r.Op, r.Xid, r.Zxid, r.Code)
	show := func(set bool, format string, args ...any) {
		if set {
			s += fmt.Sprintf(format, args...)
		}
	}
	show(r.Path != "", " path=%q", r.Path)
	show(r.Data != nil, " data(%d)=%.80q", len(r.Data), r.Data)
	show(r.Stat != jute.Stat{}, " stat=%+v", r.Stat)
	show(r.Children != nil, " children=%q", r.Children)
	show(r.ACL != nil, " acl=%v", r.ACL)
	show(r.Count != 0, " count=%d", r.Count)
	show(r.Identities != nil, " identities=%q", r.Identities)
	show(r.Entries != nil, " entries=%v", r.Entries)
	return s
}

const stateConnected = 3

func (r *Reply) decodeEvent(d *jute.Decoder) error {
	r.Event = jute.EventType(d.Int32())
	if state := d.Int32(); state != stateConnected {
		return fmt.Errorf("notification has state %d", state)
	}
	r.Path = string(d.Buffer())
	return nil
}

func (r *Reply) decodeBody(d *jute.Decoder) error {
	switch r.Op {
	case jute.OpCreate, jute.OpSync:
		r.Path = string(d.Buffer())
	case jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL:
		r.Path = string(d.Buffer())
		r.Stat.Decode(d)
	case jute.OpExists, jute.OpSetData, jute.OpSetACL:
		r.Stat.Decode(d)
	case jute.OpGetData, jute.OpReconfig:
		r.Data = d.Buffer()
		r.Stat.Decode(d)
	case jute.OpGetACL:
		r.ACL = d.ACLs()
		r.Stat.Decode(d)
	case jute.OpGetChildren, jute.OpGetEphemerals:
		r.Children = sortedStrings(d)
	case jute.OpGetChildren2:
		r.Children = sortedStrings(d)
		r.Stat.Decode(d)
	case jute.OpSASL:
		r.Data = d.Buffer()
	case jute.OpGetAllChildrenNumber, jute.OpAddWatch:
		r.Count = d.Int32()
	case jute.OpWhoAmI:
		for n := d.Count(); n > 0; n-- {
			r.Identities = append(r.Identities, string(d.Buffer())+":"+string(d.Buffer()))
		}
		slices.Sort(r.Identities)
	case jute.OpError:
		if code := jute.Code(d.Int32()); code != r.Code {
			return fmt.Errorf("multi entry has %v in its header and %v in its body", r.Code, code)
		}
	case jute.OpMulti, jute.OpMultiRead:
		return r.decodeEntries(d)
	}
	return nil
}

func (r *Reply) decodeEntries(d *jute.Decoder) error {
	for {
		var header jute.MultiHeader
		header.Decode(d)
		if header.Done || d.Err() != nil {
			return d.Err()
		}
		entry := Reply{Op: header.Op, ReplyHeader: jute.ReplyHeader{Code: header.Code}}
		if err := entry.decodeBody(d); err != nil {
			return err
		}
		r.Entries = append(r.Entries, entry)
	}
}

func sortedStrings(d *jute.Decoder) []string {
	var list []string
	for n := d.Count(); n > 0; n-- {
		list = append(list, string(d.Buffer()))
	}
	slices.Sort(list)
	return list
}
