package jute

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
)

func TestNextFrame(t *testing.T) {
	const limit = 2
	tests := []struct {
		name, in, frame, rest string
		err                   error
	}{
		{name: "body at the limit is accepted", in: "\x00\x00\x00\x02hi!", frame: "hi", rest: "!"},
		{name: "empty body is a frame", in: "\x00\x00\x00\x00"},
		{name: "short length waits", in: "\x00\x00\x00", rest: "\x00\x00\x00", err: ErrIncomplete},
		{name: "short body waits", in: "\x00\x00\x00\x02h", rest: "\x00\x00\x00\x02h", err: ErrIncomplete},
		{name: "long body is refused before it arrives", in: "\x00\x00\x00\x03", rest: "\x00\x00\x00\x03", err: ErrFrameTooLarge},
		{name: "negative length is refused", in: "\xff\xff\xff\xff", rest: "\xff\xff\xff\xff", err: ErrFrameTooLarge},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			frame, rest, err := NextFrame([]byte(tt.in), limit)
			if string(frame) != tt.frame || string(rest) != tt.rest || !errors.Is(err, tt.err) {
				t.Errorf("got %q, %q, %v; want %q, %q, %v", frame, rest, err, tt.frame, tt.rest, tt.err)
			}
		})
	}
}

func TestNullAndEmptyBuffersStayDistinct(t *testing.T) {
	d := NewDecoder(AppendBuffer(AppendBuffer(nil, nil), []byte{}))
	if null, empty := d.Buffer(), d.Buffer(); null != nil || empty == nil || len(empty) != 0 || d.Err() != nil {
		t.Errorf("got %#v and %#v, %v", null, empty, d.Err())
	}
}

func TestImpossibleLengthsFail(t *testing.T) {
	for _, length := range []int32{-2, 5, 1<<31 - 1} {
		d := NewDecoder(append(AppendInt32(nil, length), "four"...))
		if got := d.Buffer(); got != nil || d.Err() == nil {
			t.Errorf("a buffer of length %d gave %q, %v", length, got, d.Err())
		}
	}
	d := NewDecoder(append(AppendInt32(nil, int32(2)), "four"...))
	if got := d.Count(); got != 0 || d.Err() == nil {
		t.Errorf("two items in four bytes gave %d, %v", got, d.Err())
	}
}

type record interface {
	Append([]byte) []byte
	Decode(*Decoder)
}

func TestRecordsHaveZooKeepersLayout(t *testing.T) {
	long := func(n string) string { return "\x00\x00\x00\x00\x00\x00\x00" + n }
	short := func(n string) string { return "\x00\x00\x00" + n }
	tests := []struct {
		value record
		wire  string
	}{
		{&RequestHeader{Xid: XidPing, Op: OpPing}, "\xff\xff\xff\xfe" + short("\x0b")},
		{&ReplyHeader{Xid: 1, Zxid: 2, Code: NoNode}, short("\x01") + long("\x02") + "\xff\xff\xff\x9b"},
		{&MultiHeader{Op: OpCheck, Done: true, Code: 3}, short("\x0d") + "\x01" + short("\x03")},
		{
			&ConnectRequest{LastZxidSeen: 1, TimeoutMillis: 2, Session: 3, Password: []byte("p")},
			short("\x00") + long("\x01") + short("\x02") + long("\x03") + short("\x01") + "p",
		},
		{
			&ConnectReply{TimeoutMillis: 2, Session: 3, Password: []byte("p")},
			short("\x00") + short("\x02") + long("\x03") + short("\x01") + "p",
		},
		{
			&Stat{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
			long("\x01") + long("\x02") + long("\x03") + long("\x04") + short("\x05") + short("\x06") + short("\x07") +
				long("\x08") + short("\x09") + short("\x0a") + long("\x0b"),
		},
	}
	for _, tt := range tests {
		if got := tt.value.Append(nil); string(got) != tt.wire {
			t.Errorf("%T encodes as %q, want %q", tt.value, got, tt.wire)
		}
		for size := range len(tt.wire) + 1 {
			decoded := reflect.New(reflect.TypeOf(tt.value).Elem()).Interface().(record)
			d := NewDecoder([]byte(tt.wire[:size]))
			decoded.Decode(&d)
			if whole := size == len(tt.wire); (d.Err() == nil) != whole || (whole && !reflect.DeepEqual(decoded, tt.value)) {
				t.Errorf("%d bytes of a %T decode as %+v, %v", size, tt.value, decoded, d.Err())
			}
		}
	}
}

func TestReadOnlyByteIsOptional(t *testing.T) {
	sent := ConnectRequest{Password: []byte{}, HasReadOnly: true, ReadOnly: true}
	var got ConnectRequest
	d := NewDecoder(sent.Append(nil))
	got.Decode(&d)
	if !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
}

func TestRawACLsSpanExactlyTheList(t *testing.T) {
	list := []ACL{{PermRead, "ip", "10.0.0.0/8"}, {PermAll, "world", "anyone"}}
	encoded := AppendACLs(nil, list)
	d := NewDecoder(append(bytes.Clone(encoded), "rest"...))
	if raw := d.RawACLs(); !bytes.Equal(raw, encoded) || string(d.Rest()) != "rest" {
		t.Errorf("got %q, leaving %q", raw, d.Rest())
	}
	d = NewDecoder(encoded)
	if got := d.ACLs(); !reflect.DeepEqual(got, list) {
		t.Errorf("got %v, want %v", got, list)
	}
}
