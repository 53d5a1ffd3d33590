package jute

import "encoding/binary"

// AppendBool appends one byte.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendInt32 appends a Jute int.
func AppendInt32[T ~int32](b []byte, v T) []byte { return binary.BigEndian.AppendUint32(b, uint32(v)) }

// AppendInt64 appends a Jute long.
func AppendInt64[T ~int64](b []byte, v T) []byte { return binary.BigEndian.AppendUint64(b, uint64(v)) }

// AppendBuffer appends a buffer or string. Nil is written as null.
func AppendBuffer(b, v []byte) []byte {
	if v == nil {
		return AppendInt32(b, int32(-1))
	}
	return append(AppendInt32(b, int32(len(v))), v...)
}

// AppendString appends a string, which is never null.
func AppendString(b []byte, v string) []byte { return append(AppendInt32(b, int32(len(v))), v...) }

// BeginFrame appends room for a length and returns where it starts.
func BeginFrame(b []byte) (_ []byte, start int) { return append(b, 0, 0, 0, 0), len(b) }

// EndFrame fills in the length of the frame or buffer begun at start.
func EndFrame(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}
