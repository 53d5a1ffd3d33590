package replication

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"rookery/jute"
)

// PasswordStage says how far an ensemble has come in changing its kind of session password. Java's passwords can be
// computed from the session id alone. Keyed passwords also need a secret that the members share. The members are never
// more than one stage apart, and each stage accepts the passwords that the stages next to it give out.
type PasswordStage int32

const (
	// JavaPasswords gives Java's password to every session that begins or resumes.
	JavaPasswords PasswordStage = iota
	// BothPasswords accepts both kinds. A new session gets Java's, and an existing session keeps what it has.
	BothPasswords
	// KeyedPasswords gives keyed passwords to new sessions, and accepts only that kind for them.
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
	// OpenThrough is a session's serial number. A session up to that number may have been given Java's password while
	// the ensemble was back at JavaPasswords, so Java's password is still accepted for it.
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

// Keys is the side of a replica that stores the keyring.
type Keys interface {
	// Keyring returns the keyring in force.
	Keyring() Keyring
	// SetKeyring makes a keyring durable, and then puts it in force.
	SetKeyring(Keyring) error
	// PrepareKeyring fills in what the step from JavaPasswords needs: a secret if there is none, and OpenThrough.
	PrepareKeyring(*Keyring)
}
