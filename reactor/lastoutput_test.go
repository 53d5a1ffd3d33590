package reactor_test

import (
	"errors"
	"io"
	"slices"
	"testing"

	"rookery/reactor"
)

var errLeft = errors.New("left")

// leaveTogether has six connections finish with a last line, on a loop that releases two in a batch.
func leaveTogether(t *testing.T) *rig {
	r := newRig(t, func(o *reactor.Options) { o.Sizes.Releases = 2 })
	for range 6 {
		p := r.connect(100)
		p.queue([]byte("bye\n"))
		p.Conn.Finish(errLeft)
	}
	r.loop.Wake()
	return r
}

func (r *rig) wantGot(want ...string) {
	r.t.Helper()
	var got []string
	for _, p := range r.peers {
		got = append(got, string(p.Got))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the peers got %q, want %q", got, want)
	}
}

func TestAClientThatStaysGoesBeforeTheLastRepliesOfACrowd(t *testing.T) {
	r := leaveTogether(t)
	r.connect(100).Unread = []byte("hi\n")
	r.RunBatch()
	r.wantGot("bye\n", "bye\n", "bye\n", "bye\n", "", "", "hi\n")
	if !r.loop.HasLeavers() {
		t.Error("the loop has no leavers")
	}
}

func TestPostponedOutputIsStillSent(t *testing.T) {
	const bye = "bye\n"
	tests := []struct {
		name     string
		then     func(r *rig, last *peer)
		wantLast string
	}{
		{name: "in the next batches", wantLast: bye, then: func(*rig, *peer) {}},
		{name: "at shutdown", wantLast: bye, then: func(r *rig, _ *peer) { r.Driver.CloseAll() }},
		{name: "once a full socket has room", wantLast: bye, then: func(r *rig, last *peer) {
			last.Room = 1
			r.Run()
			last.Room = 100
		}},
		{name: "to all but a peer that has gone", then: func(_ *rig, last *peer) { last.Conn.Close(io.EOF) }},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := leaveTogether(t)
			r.RunBatch()
			tt.then(r, r.peers[5])
			r.Run()
			r.wantGot(bye, bye, bye, bye, bye, tt.wantLast)
			if r.group.Conns() != 0 || r.group.Usage() != (reactor.Usage{}) || r.loop.HasLeavers() {
				t.Errorf("left %d connections and %+v", r.group.Conns(), r.group.Usage())
			}
		})
	}
}
