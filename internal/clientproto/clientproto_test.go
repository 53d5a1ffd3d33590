package clientproto

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"rookery/jute"
)

func TestReadFrame(t *testing.T) {
	const limit = 2
	tests := []struct {
		name, in, want string
		wantErr        error
	}{
		{name: "a body at the limit is read, and nothing past it", in: "\x00\x00\x00\x02hi!", want: "hi"},
		{name: "a closed connection is EOF", wantErr: io.EOF},
		{name: "a body cut short is an error", in: "\x00\x00\x00\x02h", wantErr: io.ErrUnexpectedEOF},
		{name: "a body over the limit is not read", in: "\x00\x00\x00\x03", wantErr: &FrameTooLongError{[4]byte{0, 0, 0, 3}, limit}},
		{name: "a negative length is over the limit", in: "\xff\xff\xff\xff", wantErr: &FrameTooLongError{[4]byte{255, 255, 255, 255}, limit}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got, err := ReadFrame(strings.NewReader(tt.in), limit)
			if !reflect.DeepEqual(err, tt.wantErr) || (err == nil && string(got) != tt.want) {
				t.Errorf("got %q, %v; want %q, %v", got, err, tt.want, tt.wantErr)
			}
		})
	}
}

func TestHandshake(t *testing.T) {
	old := Session{ID: 7, Password: []byte("old"), Timeout: time.Second, LastZxid: 9}
	granted := (&jute.ConnectReply{TimeoutMillis: 4000, Session: 7, Password: []byte("new")}).Append(nil)
	tests := []struct {
		name    string
		reply   []byte
		want    Session
		wantErr error
	}{
		{name: "a grant is stored", reply: granted, want: Session{ID: 7, Password: []byte("new"), Timeout: 4 * time.Second, LastZxid: 9}},
		{name: "a timeout of zero means expired", reply: new(jute.ConnectReply).Append(nil), want: old, wantErr: ErrSessionExpired},
		{name: "a short reply changes nothing", reply: granted[:10], want: old, wantErr: jute.ErrMalformed},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			var sent bytes.Buffer
			conn := struct {
				io.Reader
				io.Writer
			}{bytes.NewReader(jute.AppendBuffer(nil, tt.reply)), &sent}
			session := old
			err := session.Handshake(conn, 5*time.Second, true)
			if !errors.Is(err, tt.wantErr) || !reflect.DeepEqual(session, tt.want) {
				t.Errorf("got %+v, %v; want %+v, %v", session, err, tt.want, tt.wantErr)
			}
			request := jute.ConnectRequest{LastZxidSeen: 9, TimeoutMillis: 5000, Session: 7, Password: old.Password, HasReadOnly: true, ReadOnly: true}
			if want := jute.AppendBuffer(nil, request.Append(nil)); !bytes.Equal(sent.Bytes(), want) {
				t.Errorf("sent %x; want %x", sent.Bytes(), want)
			}
		})
	}
}
