package clientproto

import (
	"encoding/binary"
	"fmt"
	"io"

	"rookery/jute"
)

// MaxReply bounds a reply. Servers do not limit replies to jute.maxbuffer, and
// the list of a million children takes over 10 MB.
const MaxReply = 256 << 20

// FrameTooLongError reports a length prefix over the reader's limit. Most often
// the other end speaks another protocol, such as TLS or HTTP.
type FrameTooLongError struct {
	Prefix [4]byte
	Limit  int
}

func (e *FrameTooLongError) Error() string {
	return fmt.Sprintf("a reply of %d bytes is over the limit of %d; is this a client port, and does it need TLS?",
		binary.BigEndian.Uint32(e.Prefix[:]), e.Limit)
}

// ReadFrame reads exactly one frame, into memory that is the caller's to keep.
func ReadFrame(r io.Reader, limit int) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[:]))
	if size > int64(limit) {
		return nil, &FrameTooLongError{Prefix: prefix, Limit: limit}
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(r, frame)
	return frame, err
}

// ReadReply reads the next reply or notification. The Decoder stands at the start of its body.
func ReadReply(r io.Reader, limit int) (header jute.ReplyHeader, body jute.Decoder, err error) {
	frame, err := ReadFrame(r, limit)
	if err != nil {
		return header, body, err
	}
	body = jute.NewDecoder(frame)
	header.Decode(&body)
	return header, body, body.Err()
}

// DecodeNotification reads the body of a notification. The path points into the Decoder's frame.
func DecodeNotification(body *jute.Decoder) (event jute.EventType, path []byte, err error) {
	event = jute.EventType(body.Int32())
	body.Int32() // The session's state, which a server always gives as connected.
	path = body.Buffer()
	return event, path, body.Err()
}

// AppendRequestHead appends what comes before a request's body of that size: the frame's length and the header.
func AppendRequestHead(b []byte, xid jute.Xid, op jute.Op, bodySize int) []byte {
	const headerSize = 8
	return jute.RequestHeader{Xid: xid, Op: op}.Append(jute.AppendInt32(b, int32(headerSize+bodySize)))
}

// AppendPing appends a ping's whole frame.
func AppendPing(b []byte) []byte { return AppendRequestHead(b, jute.XidPing, jute.OpPing, 0) }
