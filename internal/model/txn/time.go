package txn

import "encoding/binary"

// TimeOf returns the Time of an encoded txn, or zero if it is shorter than a header.
func TimeOf(payload []byte) int64 {
	if len(payload) < HeaderSize {
		return 0
	}
	return int64(binary.BigEndian.Uint64(payload[20:]))
}
