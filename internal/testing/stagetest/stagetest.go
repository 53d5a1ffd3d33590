// Package stagetest builds the messages and the shared memory that the tests of the
// pipeline's stages put in, and describes what comes out as lines of text. It imports no stage.
package stagetest

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"rookery/internal/model/session"
	"rookery/internal/security/auth"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Session is the session of a test that needs only one, and TimeoutMillis is long enough that it never expires.
const (
	Session       jute.SessionID = 7
	TimeoutMillis int32          = 3_600_000
)

// NewState returns the shared memory of a server with two frontends and the usual limits.
func NewState(t testing.TB) *shared.State {
	authority, err := auth.New(auth.Options{})
	Must(t, err)
	state := shared.New(shared.Options{
		Limits: shared.DefaultLimits(), Authority: authority, Logger: slog.New(slog.DiscardHandler),
		Frontends: 2, MemoryBytes: 1 << 30, RequestsInFlight: 1000,
	})
	state.SessionIDs = session.NewIDs(1, time.UnixMilli(1))
	return state
}

// Frames encodes requests as a client sends them. Those with no xid get their place in the list, from 1.
func Frames(requests ...zktest.Request) (frames []byte) {
	for i, r := range requests {
		if r.Xid == 0 {
			r.Xid = jute.Xid(i + 1)
		}
		frames = r.AppendFrame(frames)
	}
	return frames
}

// Job returns a job of a new connection of Session, on the first frontend, sent in a Service without tracing.
func Job(requests ...zktest.Request) *message.Job {
	return &message.Job{Conn: &message.Conn{Session: Session, TimeoutMillis: TimeoutMillis}, Unanswered: Frames(requests...), SentIn: new(message.Service)}
}

// Handshake returns the request that a frontend makes of a createSession or a resume.
func Handshake(op jute.Op) zktest.Request {
	return zktest.Request{Op: op, Body: jute.AppendInt32(nil, TimeoutMillis)}
}

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Want checks a list.
func Want[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("\n got %#v\nwant %#v", got, want)
	}
}

// Equal checks one value.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
