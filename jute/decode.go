package jute

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Errors from decoding.
var (
	ErrMalformed     = errors.New("record is cut short or has an impossible length")
	ErrIncomplete    = errors.New("frame has not arrived in full")
	ErrFrameTooLarge = errors.New("frame is too large")
)

// NextFrame splits the first length-prefixed frame off b. It refuses a frame
// longer than limit as soon as the length is known.
func NextFrame(b []byte, limit int) (frame, rest []byte, err error) {
	if len(b) < 4 {
		return nil, b, ErrIncomplete
	}
	size := int(int32(binary.BigEndian.Uint32(b)))
	if size < 0 || size > limit {
		return nil, b, fmt.Errorf("%w: %d bytes, limit is %d; raise jute.maxbuffer on every server and client to allow it",
			ErrFrameTooLarge, uint32(size), limit)
	}
	if len(b)-4 < size {
		return nil, b, ErrIncomplete
	}
	return b[4 : 4+size : 4+size], b[4+size:], nil
}

// Decoder reads fields from the front of a record. After the first field that
// does not fit, every read returns zero and Err reports the failure, so a
// caller reads a whole record and checks once.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder returns a Decoder that borrows b.
func NewDecoder(b []byte) Decoder { return Decoder{rest: b} }

// Err returns ErrMalformed if any read has failed.
func (d *Decoder) Err() error {
	if d.failed {
		return ErrMalformed
	}
	return nil
}

// Rest returns the bytes that have not been read.
func (d *Decoder) Rest() []byte { return d.rest }

func (d *Decoder) fail() { d.rest, d.failed = nil, true }

// Bool reads one byte.
func (d *Decoder) Bool() bool {
	if len(d.rest) < 1 {
		d.fail()
		return false
	}
	v := d.rest[0] != 0
	d.rest = d.rest[1:]
	return v
}

// Int32 reads a Jute int.
func (d *Decoder) Int32() int32 {
	if len(d.rest) < 4 {
		d.fail()
		return 0
	}
	v := binary.BigEndian.Uint32(d.rest)
	d.rest = d.rest[4:]
	return int32(v)
}

// Int64 reads a Jute long.
func (d *Decoder) Int64() int64 {
	if len(d.rest) < 8 {
		d.fail()
		return 0
	}
	v := binary.BigEndian.Uint64(d.rest)
	d.rest = d.rest[8:]
	return int64(v)
}

// Buffer reads a buffer or string without copying it. Null gives nil; an empty
// buffer gives an empty slice that is not nil.
func (d *Decoder) Buffer() []byte {
	size := int(d.Int32())
	if size == -1 {
		return nil
	}
	if uint(size) > uint(len(d.rest)) {
		d.fail()
		return nil
	}
	v := d.rest[:size:size]
	d.rest = d.rest[size:]
	return v
}

// Count reads the length of a vector; null counts as empty. Every item takes at
// least four bytes, so a count that the input cannot hold fails here and is
// safe to loop over or allocate for.
func (d *Decoder) Count() int {
	count := int(d.Int32())
	if count > len(d.rest)/4 {
		d.fail()
		return 0
	}
	return max(count, 0)
}
