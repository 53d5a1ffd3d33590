package wire

import (
	"fmt"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/jute"
)

// keyringMark in LEADERINFO says that the leader shares a keyring. It follows the field that Java reads, so Java
// ignores it. A learner that knows the mark answers by adding its own keyring to ACKEPOCH.
const keyringMark int32 = 0x524b5932

// OffersKeyring reports whether the data of LEADERINFO has the mark.
func OffersKeyring(data []byte) bool {
	d := jute.NewDecoder(data)
	d.Int32()
	return d.Int32() == keyringMark
}

// KeySupport says whether a server can use keyed session passwords, and whether it wants to.
type KeySupport int32

const (
	// CannotKey is Java, or a Rookery that shares no keyring.
	CannotKey KeySupport = iota
	// WantsJava stores the keyring, but is configured to ask for Java's passwords.
	WantsJava
	// CanKey stores the keyring, and is ready for keyed passwords.
	CanKey
)

// AppendKeyringOffer adds a learner's KeySupport and keyring to the data of ACKEPOCH.
func AppendKeyringOffer(data []byte, keySupport KeySupport, keyring replication.Keyring) []byte {
	return append(jute.AppendInt32(data, keySupport), keyring.Encode()...)
}

// ParseKeyringOffer reads what AppendKeyringOffer adds. If that is absent, it returns CannotKey.
func ParseKeyringOffer(data []byte) (KeySupport, replication.Keyring, error) {
	d := jute.NewDecoder(data)
	d.Int32()
	if len(d.Rest()) == 0 {
		return CannotKey, replication.Keyring{}, nil
	}
	keySupport := KeySupport(d.Int32())
	keyring, err := ParseKeyring(d.Rest())
	return keySupport, keyring, err
}

// ParseKeyring reads the data of KEYRING.
func ParseKeyring(data []byte) (replication.Keyring, error) {
	keyring, err := replication.ParseKeyring(data)
	if err != nil {
		return keyring, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return keyring, nil
}

// Holder is an entry of a HOLDERS packet: one server, and the version of the keyring that it has stored.
type Holder struct {
	ID         membership.ServerID
	KeySupport KeySupport
	Version    replication.KeyringVersion
}

// HoldersData returns the data of HOLDERS.
func HoldersData(holders []Holder) (b []byte) {
	for _, h := range holders {
		b = jute.AppendInt64(jute.AppendInt32(jute.AppendInt64(b, h.ID), h.KeySupport), h.Version)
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
		holders[i] = Holder{ID: membership.ServerID(d.Int64()), KeySupport: KeySupport(d.Int32()), Version: jute.Zxid(d.Int64())}
	}
	return holders, nil
}
