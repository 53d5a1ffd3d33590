package request

import (
	"iter"

	"rookery/jute"
)

// Paths yields the paths that a request names: those of a multi's entries, or else one at most. The body may be malformed.
func (r Request) Paths() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		d := jute.NewDecoder(r.Body)
		switch r.Op {
		case jute.OpMulti, jute.OpMultiRead:
			for path := nextEntryPath(&d); path != nil && yield(path); {
				path = nextEntryPath(&d)
			}
		case jute.OpGetData, jute.OpExists, jute.OpGetChildren, jute.OpGetChildren2, jute.OpGetACL, jute.OpGetAllChildrenNumber, jute.OpGetEphemerals,
			jute.OpSetData, jute.OpCreate, jute.OpCreate2, jute.OpCreateContainer, jute.OpCreateTTL, jute.OpDelete, jute.OpSetACL,
			jute.OpSync, jute.OpAddWatch, jute.OpCheckWatches, jute.OpRemoveWatches:
			if path := d.Buffer(); path != nil {
				yield(path)
			}
		}
	}
}

// nextEntryPath returns nil after the last entry of a multi or a multiRead.
func nextEntryPath(d *jute.Decoder) []byte {
	var header jute.MultiHeader
	header.Decode(d)
	if header.Done {
		return nil
	}
	if PathReads.Has(header.Op) {
		path, _ := d.Buffer(), d.Bool()
		return path
	}
	var w Write
	if known := w.Decode(header.Op, d); !known {
		return nil
	}
	return w.Path
}

// FirstPath returns the first of Paths, or nil.
func (r Request) FirstPath() []byte {
	for path := range r.Paths() {
		return path
	}
	return nil
}

// Of takes apart a frame without its length. If the frame is shorter than a header, the opcode is zero.
func Of(frame []byte) (r Request) {
	d := jute.NewDecoder(frame)
	r.Decode(&d)
	r.Body = d.Rest()
	return r
}
