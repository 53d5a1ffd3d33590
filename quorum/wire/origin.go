package wire

import (
	"rookery/internal/replication"
	"rookery/jute"
)

// OriginOffer is what LEADERINFO says about the history of a leader or an observer master. It follows keyringMark, so
// Java ignores it. It is zero if the sender is Java.
type OriginOffer struct {
	replication.Origin
	// Serving is true if a quorum already follows the leader.
	Serving bool
}

// ParseOriginOffer reads the data of LEADERINFO.
func ParseOriginOffer(data []byte) OriginOffer {
	d := jute.NewDecoder(data)
	d.Int32()
	if d.Int32() != keyringMark {
		return OriginOffer{}
	}
	serving := d.Bool()
	return OriginOffer{Origin: replication.ParseOrigin(d.Rest()), Serving: serving}
}
