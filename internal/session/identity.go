// Package session makes session ids and passwords, and decides when sessions expire.
package session

import (
	"crypto/subtle"
	"encoding/binary"
	"sync/atomic"
	"time"

	"rookery/jute"
)

// PasswordSize is the length of every session password.
const PasswordSize = 16

// Password derives a session's password from its id, as every Java server
// does, so that a session can move between the two kinds. It follows that
// whoever knows the id knows the password.
func Password(id jute.SessionID) (password [PasswordSize]byte) {
	// The parameters of java.util.Random, and ZooKeeper's fixed salt.
	const multiplier, increment, mask, salt = 0x5DEECE66D, 11, 1<<48 - 1, 0xB3415C00
	state := (uint64(id) ^ salt ^ multiplier) & mask
	for i := 0; i < PasswordSize; i += 4 {
		state = (state*multiplier + increment) & mask
		binary.LittleEndian.PutUint32(password[i:], uint32(state>>16))
	}
	return password
}

// PasswordMatches reports whether given is the password of id.
func PasswordMatches(id jute.SessionID, given []byte) bool {
	want := Password(id)
	return subtle.ConstantTimeCompare(want[:], given) == 1
}

// IDs hands out one server's session ids. It is safe for concurrent use.
type IDs struct {
	last atomic.Uint64
}

// NewIDs starts from the clock, below the server's id in the top byte.
func NewIDs(server uint8, now time.Time) *IDs {
	ids := new(IDs)
	ids.last.Store(uint64(server)<<56 | uint64(now.UnixMilli()&(1<<40-1))<<16)
	return ids
}

// Avoid moves past an id that is in use, in case the clock has been set back.
// It must not run concurrently with Next.
func (ids *IDs) Avoid(id jute.SessionID) {
	if last := ids.last.Load(); uint64(id)>>56 == last>>56 && uint64(id) > last {
		ids.last.Store(uint64(id))
	}
}

// Next returns an id that has not been used.
func (ids *IDs) Next() jute.SessionID { return jute.SessionID(ids.last.Add(1)) }
