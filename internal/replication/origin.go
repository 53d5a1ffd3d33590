package replication

import (
	"encoding/binary"
	"hash/crc32"

	"rookery/jute"
)

// OriginID is a random number that is never zero.
type OriginID int64

// Origin names a run of epochs in which each leader carried on the history of the one before. Zxids cannot show that,
// because an ensemble that begins anew uses the same ones again. The zero value says nothing.
type Origin struct {
	ID OriginID
	// Every epoch from Since to Through in which the ensemble had a txn belongs to the run.
	Since, Through jute.Epoch
	// Start is the last zxid of the history with which the run began.
	Start jute.Zxid
}

// Covers reports whether zxid is that of a txn in one of the run's epochs.
func (o Origin) Covers(zxid jute.Zxid) bool {
	return o.ID != 0 && zxid > 0 && zxid.Counter() != 0 && o.Since <= zxid.Epoch() && zxid.Epoch() <= o.Through
}

const originSize = 8 + 4 + 4 + 8 + crc32.Size

// Encode returns the origin as it is stored and sent.
func (o Origin) Encode() []byte {
	b := jute.AppendInt32(jute.AppendInt32(jute.AppendInt64(nil, o.ID), int32(o.Since)), int32(o.Through))
	b = jute.AppendInt64(b, o.Start)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// ParseOrigin reads what Encode writes. For anything else it returns the zero Origin, which is always safe to use.
func ParseOrigin(encoded []byte) Origin {
	if len(encoded) != originSize {
		return Origin{}
	}
	d := jute.NewDecoder(encoded)
	o := Origin{ID: OriginID(d.Int64()), Since: jute.Epoch(d.Int32()), Through: jute.Epoch(d.Int32()), Start: jute.Zxid(d.Int64())}
	if string(o.Encode()) != string(encoded) {
		return Origin{}
	}
	return o
}

// Origins is the side of a replica that stores the origin of its history.
type Origins interface {
	Recoveries
	// Origin returns what SetOrigin last stored.
	Origin() Origin
	// SetOrigin returns once the value is durable. The exception is a later Through alone, which a power cut may take back.
	SetOrigin(Origin) error
	// NewOriginID draws a random ID.
	NewOriginID() OriginID
	// SetAsideAtInstall makes the next install of a leader's snapshot keep the old files, in a folder of their own.
	SetAsideAtInstall()
}
