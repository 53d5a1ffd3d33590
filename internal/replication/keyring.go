package replication

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"rookery/jute"
)

// PasswordStage says how far an ensemble has come from Java's session passwords, which follow
// from the session id, to keyed ones. Its members are never more than one stage apart, and each
// stage takes the passwords that its neighbours hand out.
type PasswordStage int32

const (
	// JavaPasswords are given to every session that begins or resumes.
	JavaPasswords PasswordStage = iota
	// BothPasswords are taken. A new session gets Java's, and an old one keeps what it has.
	BothPasswords
	// KeyedPasswords are given to new sessions, and no others open them.
	KeyedPasswords
)

func (s PasswordStage) String() string { return [...]string{"java", "both", "keyed"}[s] }

// KeyringVersion orders keyrings as a zxid orders txns: by the leader's epoch, and then by a count.
type KeyringVersion = jute.Zxid

// Keyring is what the members share to make and check session passwords. The zero value behaves as Java does.
type Keyring struct {
	Version KeyringVersion
	Stage   PasswordStage
	// Secret is all zeros until the first step from JavaPasswords, and then never changes.
	Secret [32]byte
	// OpenThrough is the serial number of the last keyed session that may have been given Java's password since.
	OpenThrough int64
}

// HasSecret reports whether Secret has been made.
func (k *Keyring) HasSecret() bool { return k.Secret != [len(k.Secret)]byte{} }

const keyringSize = 8 + 4 + 32 + 8 + crc32.Size

// Encode returns the keyring as it is stored and sent.
func (k *Keyring) Encode() []byte {
	b := jute.AppendInt32(jute.AppendInt64(nil, k.Version), k.Stage)
	b = jute.AppendInt64(append(b, k.Secret[:]...), k.OpenThrough)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

// ParseKeyring reads what Encode writes.
func ParseKeyring(encoded []byte) (k Keyring, _ error) {
	if len(encoded) != keyringSize {
		return k, errors.New("the keyring has the wrong size")
	}
	d := jute.NewDecoder(encoded)
	k.Version, k.Stage = jute.Zxid(d.Int64()), PasswordStage(d.Int32())
	d = jute.NewDecoder(d.Rest()[copy(k.Secret[:], d.Rest()):])
	k.OpenThrough = d.Int64()
	if string(k.Encode()) != string(encoded) || k.Stage < JavaPasswords || k.Stage > KeyedPasswords {
		return Keyring{}, errors.New("the keyring is damaged")
	}
	return k, nil
}

// Keys is a replica's part in session passwords.
type Keys interface {
	// Keyring returns the one in force.
	Keyring() Keyring
	// SetKeyring makes it durable, and then puts it in force.
	SetKeyring(Keyring) error
	// PrepareKeyring fills in what the step from JavaPasswords needs: a secret if there is none, and OpenThrough.
	PrepareKeyring(*Keyring)
}
