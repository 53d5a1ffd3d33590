package wire

import (
	"fmt"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
)

// keyringMark follows the field of LEADERINFO that Java reads. A learner that knows it
// answers by adding its own keyring to ACKEPOCH.
const keyringMark int32 = 0x524b5932

// OffersKeyring reports whether the data of LEADERINFO has the mark.
func OffersKeyring(data []byte) bool {
	d := jute.NewDecoder(data)
	d.Int32()
	return d.Int32() == keyringMark
}

// Stance is what a server does about keyed session passwords.
type Stance int32

const (
	// CannotKey is Java, or a Rookery that shares no keyring.
	CannotKey Stance = iota
	// WantsJava follows the keyring, and asks for Java's passwords.
	WantsJava
	// CanKey follows the keyring.
	CanKey
)

// AppendKeyringOffer adds a learner's stance and keyring to the data of ACKEPOCH.
func AppendKeyringOffer(data []byte, stance Stance, keyring replication.Keyring) []byte {
	return append(jute.AppendInt32(data, stance), keyring.Encode()...)
}

// ParseKeyringOffer reads what AppendKeyringOffer adds. Without it the learner cannot key.
func ParseKeyringOffer(data []byte) (Stance, replication.Keyring, error) {
	d := jute.NewDecoder(data)
	d.Int32()
	if len(d.Rest()) == 0 {
		return CannotKey, replication.Keyring{}, nil
	}
	stance := Stance(d.Int32())
	keyring, err := ParseKeyring(d.Rest())
	return stance, keyring, err
}

// ParseKeyring reads the data of KEYRING.
func ParseKeyring(data []byte) (replication.Keyring, error) {
	keyring, err := replication.ParseKeyring(data)
	if err != nil {
		return keyring, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return keyring, nil
}

// Holder is one server's stance, and the keyring that it has stored.
type Holder struct {
	ID      membership.ServerID
	Stance  Stance
	Version replication.KeyringVersion
}

// HoldersData returns the data of HOLDERS.
func HoldersData(holders []Holder) (b []byte) {
	for _, h := range holders {
		b = jute.AppendInt64(jute.AppendInt32(jute.AppendInt64(b, h.ID), h.Stance), h.Version)
	}
	return b
}

// ParseHolders reads what HoldersData writes.
func ParseHolders(data []byte) ([]Holder, error) {
	const size, most = 8 + 4 + 8, 4096
	if len(data)%size != 0 || len(data) > size*most {
		return nil, fmt.Errorf("%w: HOLDERS of %d bytes", ErrMalformed, len(data))
	}
	d := jute.NewDecoder(data)
	holders := make([]Holder, len(data)/size)
	for i := range holders {
		holders[i] = Holder{ID: membership.ServerID(d.Int64()), Stance: Stance(d.Int32()), Version: jute.Zxid(d.Int64())}
	}
	return holders, nil
}
