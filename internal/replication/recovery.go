package replication

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"rookery/jute"
)

// ErrLeftBehind stops a voter for which Recovery.LeavesBehind holds.
var ErrLeftBehind = errors.New("the ensemble was recovered without this server, whose data is from before that and may hold writes that were lost; " +
	"to keep the files and join, run 'rookery recover --join' here, unless another machine has taken this server's place")

// Recovery is an operator's decision to give up an ensemble that has lost its quorum, and to go on from one member's
// state. The zero value says that there has been none.
type Recovery struct {
	// Epoch is that of the state with which the new ensemble began. It is above every epoch of the old one.
	Epoch jute.Epoch
	// Of is the origin with which the old ensemble began, as far as the survivor knew, or zero.
	Of OriginID
}

// Next returns the recovery that a survivor with this origin makes, if r is the last that it knew of. It names the
// same first origin as r, whose members may still return without having heard of either.
func (r Recovery) Next(epoch jute.Epoch, survivor Origin) Recovery {
	if r.Epoch != 0 && (survivor.ID == 0 || survivor.Start != 0) {
		return Recovery{Epoch: epoch, Of: r.Of}
	}
	return Recovery{Epoch: epoch, Of: survivor.ID}
}

// Concerns is false for a member of another ensemble, which began from nothing and so has low epochs too. A stray
// member of a recovered ensemble must not stop that one.
func (r Recovery) Concerns(member Origin) bool {
	return member.ID == 0 || member.Start != 0 || r.Of == 0 || r.Of == member.ID
}

// LeavesBehind reports whether a member with this last zxid and current epoch has a history from before the recovery.
func (r Recovery) LeavesBehind(last jute.Zxid, current jute.Epoch) bool {
	return (last > 0 || current > 0) && max(last.Epoch(), current) < r.Epoch
}

// RecoverySize is the length of an encoded Recovery.
const RecoverySize = 4 + 8 + crc32.Size

// Encode returns the recovery as it is stored and sent. The zero value takes no bytes.
func (r Recovery) Encode() []byte {
	if r == (Recovery{}) {
		return nil
	}
	b := jute.AppendInt64(jute.AppendInt32(nil, int32(r.Epoch)), r.Of)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// ParseRecovery reads what Encode has written at the start of some bytes. For anything else it returns the zero Recovery.
func ParseRecovery(encoded []byte) Recovery {
	d := jute.NewDecoder(encoded)
	r := Recovery{Epoch: jute.Epoch(d.Int32()), Of: OriginID(d.Int64())}
	if len(encoded) < RecoverySize || string(r.Encode()) != string(encoded[:RecoverySize]) {
		return Recovery{}
	}
	return r
}

// Recoveries is the side of a replica that stores the latest recovery that it has heard of.
type Recoveries interface {
	// Recovery returns what SetRecovery last stored. Any goroutine may call it.
	Recovery() Recovery
	// SetRecovery returns once the value is durable.
	SetRecovery(Recovery) error
}
