package zktest

import (
	"cmp"
	"fmt"

	"rookery/jute"
)

// DecodeReply decodes a notification, or the reply to a request of type op, for a
// test that moves the bytes itself. The result points into frame, and is never nil.
func DecodeReply(op jute.Op, frame []byte) (*Reply, error) {
	r, d := new(Reply), jute.NewDecoder(frame)
	r.Decode(&d)
	var err error
	if r.IsEvent() {
		err = r.decodeEvent(&d)
	} else {
		r.Op = op
		if r.Code == jute.OK {
			err = r.decodeBody(&d)
		}
	}
	if err == nil && len(d.Rest()) > 0 {
		err = fmt.Errorf("%d bytes to spare", len(d.Rest()))
	}
	return r, cmp.Or(err, d.Err())
}
