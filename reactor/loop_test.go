package reactor_test

import (
	"errors"
	"io"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	"rookery/internal/scheduler"
	"rookery/reactor"
)

const unlimited = math.MaxInt

var errLate = errors.New("late")

func TestEveryLineComesBackHoweverSlowlyThePeerReads(t *testing.T) {
	sent := strings.Repeat("a\nbc\ndefghijklm\n", 50)
	for _, step := range []int{1, 3, 16, 1000} {
		r := newRig(t, nil)
		p := r.connect(0)
		p.Write(sent)
		if len(p.Unread) == 0 || p.Watched != reactor.Writable {
			t.Fatalf("the socket of a peer that does not read is still read: %d bytes are left in it", len(p.Unread))
		}
		for range sent {
			if unsent := r.group.Usage().UnsentBytes; unsent >= int64(testSizes.HighWater+len("defghijklm\n")) {
				t.Fatalf("step %d: %d bytes are unsent", step, unsent)
			}
			p.Room = step
			r.Run()
		}
		if usage := r.group.Usage(); string(p.Got) != sent || usage != (reactor.Usage{}) {
			t.Errorf("step %d: got %q with %+v", step, p.Got, usage)
		}
	}
}

func TestInputDoneSeesANewTimeAndComesBeforeSending(t *testing.T) {
	r := newRig(t, nil)
	p := r.connect(unlimited)
	var began, ended scheduler.Instant
	p.afterInput = func() { began, r.Now = r.loop.Now(), 7 }
	p.done = func() {
		ended = r.loop.Now()
		if len(p.Got) > 0 {
			t.Errorf("%q was sent before InputDone", p.Got)
		}
	}
	r.Now, r.readings = 5, 0
	p.Write("more than a burst\n")
	if began != 5 || ended != 7 || r.readings != 2 || len(p.Got) == 0 {
		t.Errorf("Input saw %d and InputDone %d, with %d readings of the clock and %q sent", began, ended, r.readings, p.Got)
	}
}

func TestAHoldThatInputDoneEndsLosesNoInput(t *testing.T) {
	r := newRig(t, nil)
	p := r.connect(unlimited)
	offers := 0
	p.afterInput = func() {
		offers++
		if offers == 1 {
			p.Conn.Hold()
		}
	}
	p.done = p.Conn.Resume
	p.Write("rest")
	if offers != 2 {
		t.Errorf("the input was offered %d times, want 2", offers)
	}
}

func TestAWakeBeforeAttachIsKept(t *testing.T) {
	r := &rig{t: t}
	group := reactor.NewGroup(reactor.Options{Now: func() scheduler.Instant { return 0 }})
	loop := group.Loops()[0]
	loop.SetHandler(r)
	loop.Wake()
	r.Attach(t, group)
	r.Run()
	if r.wakeUps != 1 {
		t.Errorf("Woken ran %d times, want 1", r.wakeUps)
	}
}

func TestConnectionsThatCloseTogetherCloseOldestFirst(t *testing.T) {
	tests := []struct {
		name  string
		close func(*rig)
		want  error
	}{
		{name: "at shutdown", want: net.ErrClosed, close: func(r *rig) { r.Driver.CloseAll() }},
		{name: "at a deadline", want: errLate, close: func(r *rig) {
			for i := range r.peers {
				r.peers[len(r.peers)-1-i].Conn.CloseAfter(time.Second, errLate)
			}
			r.Pass(time.Second)
			r.wantCloses()
			r.Pass(reactor.DeadlineResolution)
		}},
		{name: "stalled while others wait for room", want: reactor.ErrSlowReader, close: func(r *rig) {
			for _, p := range r.peers {
				p.Write("twelve bytes\n")
			}
			if r.group.HasRoom() {
				r.t.Error("the group has room")
			}
			r.Pass(reactor.StallTime)
			r.wantCloses()
			r.Pass(reactor.DeadlineResolution)
		}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			r := newRig(t, nil)
			var want []string
			for i := range 50 {
				r.connect(0)
				want = append(want, closeOf(i, tt.want))
			}
			tt.close(r)
			r.wantCloses(want...)
			r.Pass(reactor.DeadlineResolution)
			if r.group.Conns() != 0 || r.group.Usage() != (reactor.Usage{}) || r.Alarm != scheduler.Never {
				t.Errorf("left %d connections, %+v and an alarm at %v", r.group.Conns(), r.group.Usage(), r.Alarm)
			}
		})
	}
}

func TestALoopIsWokenWhenRoomComesFree(t *testing.T) {
	r := newRig(t, func(o *reactor.Options) { o.MaxUnsentInAll = 20 })
	slow, other := r.connect(0), r.connect(unlimited)
	slow.Write("twelve bytes\n")
	other.Write("x\n")
	if r.group.HasRoom() || !r.loop.IsTight() {
		t.Fatal("the group has room past half of its limit")
	}
	r.wakeUps, slow.Room = 0, 3 // The connection stays behind, so only the room can be what wakes the loop.
	r.Run()
	if r.wakeUps != 1 || !r.group.HasRoom() {
		t.Errorf("Woken ran %d times, and HasRoom is %v", r.wakeUps, r.group.HasRoom())
	}
}

func TestOverTheInputLimitLargeMessagesTakeTurns(t *testing.T) {
	r := newRig(t, func(o *reactor.Options) { o.MaxUnfinishedInAll = 1 })
	for range 4 {
		r.connect(unlimited).Write("an unfinished line")
	}
	wantPaused := func(want ...bool) {
		t.Helper()
		for i, paused := range want {
			if r.peers[i].Conn.IsPaused() != paused {
				t.Errorf("connection %d: paused is %v", i, !paused)
			}
		}
	}
	wantPaused(false, false, true, true)
	small := r.connect(unlimited)
	small.Write("small\n")
	r.peers[0].Write("\n")
	if string(small.Got) != "small\n" || string(r.peers[0].Got) != "an unfinished line\n" {
		t.Errorf("got %q and %q", small.Got, r.peers[0].Got)
	}
	wantPaused(false, false, false, true)
	r.peers[2].Conn.Hold()
	r.Pass(reactor.AdmissionTime + reactor.DeadlineResolution)
	r.wantCloses(closeOf(1, reactor.ErrSlowSender))
	wantPaused(false, false, false, false)
}

func TestAHangUp(t *testing.T) {
	for _, outlive := range []bool{false, true} {
		r := newRig(t, nil)
		p := r.connect(0)
		if outlive {
			p.Conn.OutliveEOF()
			p.Conn.CloseAfter(time.Minute, errLate)
		}
		r.Driver.HungUp(p.Conn)
		p.queue([]byte("late reply"))
		p.Conn.Finish(nil)
		r.Run()
		p.Room = unlimited
		r.Pass(reactor.DeadlineResolution)
		wantSent, wantReason := "", io.EOF
		if outlive {
			wantSent, wantReason = "late reply", nil
		}
		r.wantCloses(closeOf(0, wantReason))
		if string(p.Got) != wantSent {
			t.Errorf("with OutliveEOF %v the peer got %q, want %q", outlive, p.Got, wantSent)
		}
	}
}

func TestATurnAllocatesNothing(t *testing.T) {
	r := newRig(t, nil)
	p := r.connect(unlimited)
	request := []byte("a\nb\n")
	allocations := testing.AllocsPerRun(100, func() {
		p.Unread, p.Got = request, p.Got[:0]
		r.Run()
	})
	if allocations > 0 || string(p.Got) != string(request) {
		t.Errorf("got %q with %v allocations", p.Got, allocations)
	}
}
