package reactor

import (
	"errors"
	"io"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	"rookery/internal/scheduler"
)

const unlimited = math.MaxInt

var errLate = errors.New("late")

func TestEveryLineComesBackHoweverSlowlyThePeerReads(t *testing.T) {
	sent := strings.Repeat("a\nbc\ndefghijklm\n", 50)
	for _, step := range []int{1, 3, 16, 1000} {
		r := newRig(t, nil)
		p := r.connect(0)
		p.write(sent)
		if len(p.unread) == 0 || p.watched != Writable {
			t.Fatalf("the socket of a peer that does not read is still read: %d bytes are left in it", len(p.unread))
		}
		for range sent {
			if unsent := r.group.Usage().UnsentBytes; unsent >= int64(testSizes.HighWater+len("defghijklm\n")) {
				t.Fatalf("step %d: %d bytes are unsent", step, unsent)
			}
			p.room = step
			r.run()
		}
		if usage := r.group.Usage(); string(p.got) != sent || usage != (Usage{}) {
			t.Errorf("step %d: got %q with %+v", step, p.got, usage)
		}
	}
}

func TestInputDoneSeesANewTimeAndComesBeforeSending(t *testing.T) {
	r := newRig(t, nil)
	p := r.connect(unlimited)
	var began, ended scheduler.Instant
	p.afterInput = func() { began, r.now = r.loop.Now(), 7 }
	p.done = func() {
		ended = r.loop.Now()
		if len(p.got) > 0 {
			t.Errorf("%q was sent before InputDone", p.got)
		}
	}
	r.now, r.readings = 5, 0
	p.write("more than a burst\n")
	if began != 5 || ended != 7 || r.readings != 2 || len(p.got) == 0 {
		t.Errorf("Input saw %d and InputDone %d, with %d readings of the clock and %q sent", began, ended, r.readings, p.got)
	}
}

func TestAHoldThatInputDoneEndsLosesNoInput(t *testing.T) {
	r := newRig(t, nil)
	p := r.connect(unlimited)
	offers := 0
	p.afterInput = func() {
		offers++
		if offers == 1 {
			p.conn.Hold()
		}
	}
	p.done = p.conn.Resume
	p.write("rest")
	if offers != 2 {
		t.Errorf("the input was offered %d times, want 2", offers)
	}
}

func TestAWakeBeforeAttachIsKept(t *testing.T) {
	r := &rig{t: t}
	loop := NewGroup(Options{Now: func() scheduler.Instant { return 0 }}).Loops()[0]
	loop.SetHandler(r)
	loop.Wake()
	r.driver = loop.Attach(r)
	r.run()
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
		{name: "at shutdown", want: net.ErrClosed, close: func(r *rig) { r.driver.CloseAll() }},
		{name: "at a deadline", want: errLate, close: func(r *rig) {
			for i := range r.peers {
				r.peers[len(r.peers)-1-i].conn.CloseAfter(time.Second, errLate)
			}
			r.pass(time.Second)
			r.wantCloses()
			r.pass(deadlineResolution)
		}},
		{name: "stalled while others wait for room", want: ErrSlowReader, close: func(r *rig) {
			for _, p := range r.peers {
				p.write("twelve bytes\n")
			}
			if r.group.HasRoom() {
				r.t.Error("the group has room")
			}
			r.pass(stallTime)
			r.wantCloses()
			r.pass(deadlineResolution)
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
			r.pass(deadlineResolution)
			if r.group.Conns() != 0 || r.group.Usage() != (Usage{}) || r.alarm != scheduler.Never {
				t.Errorf("left %d connections, %+v and an alarm at %v", r.group.Conns(), r.group.Usage(), r.alarm)
			}
		})
	}
}

func TestALoopIsWokenWhenRoomComesFree(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxUnsentInAll = 20 })
	slow, other := r.connect(0), r.connect(unlimited)
	slow.write("twelve bytes\n")
	other.write("x\n")
	if r.group.HasRoom() || !r.loop.IsTight() {
		t.Fatal("the group has room past half of its limit")
	}
	r.wakeUps, slow.room = 0, 3 // The connection stays behind, so only the room can be what wakes the loop.
	r.run()
	if r.wakeUps != 1 || !r.group.HasRoom() {
		t.Errorf("Woken ran %d times, and HasRoom is %v", r.wakeUps, r.group.HasRoom())
	}
}

func TestOverTheInputLimitLargeMessagesTakeTurns(t *testing.T) {
	r := newRig(t, func(o *Options) { o.MaxUnfinishedInAll = 1 })
	for range 4 {
		r.connect(unlimited).write("an unfinished line")
	}
	wantPaused := func(want ...bool) {
		t.Helper()
		for i, paused := range want {
			if r.peers[i].conn.IsPaused() != paused {
				t.Errorf("connection %d: paused is %v", i, !paused)
			}
		}
	}
	wantPaused(false, false, true, true)
	small := r.connect(unlimited)
	small.write("small\n")
	r.peers[0].write("\n")
	if string(small.got) != "small\n" || string(r.peers[0].got) != "an unfinished line\n" {
		t.Errorf("got %q and %q", small.got, r.peers[0].got)
	}
	wantPaused(false, false, false, true)
	r.peers[2].conn.Hold()
	r.pass(admissionTime + deadlineResolution)
	r.wantCloses(closeOf(1, ErrSlowSender))
	wantPaused(false, false, false, false)
}

func TestAHangUp(t *testing.T) {
	for _, outlive := range []bool{false, true} {
		r := newRig(t, nil)
		p := r.connect(0)
		if outlive {
			p.conn.OutliveEOF()
			p.conn.CloseAfter(time.Minute, errLate)
		}
		r.driver.HungUp(p.conn)
		p.queue([]byte("late reply"))
		p.conn.Finish(nil)
		r.run()
		p.room = unlimited
		r.pass(deadlineResolution)
		wantSent, wantReason := "", io.EOF
		if outlive {
			wantSent, wantReason = "late reply", nil
		}
		r.wantCloses(closeOf(0, wantReason))
		if string(p.got) != wantSent {
			t.Errorf("with OutliveEOF %v the peer got %q, want %q", outlive, p.got, wantSent)
		}
	}
}

func TestAnInputBufferIsAsLargeAsItsCharge(t *testing.T) {
	tests := []struct{ length, want int }{
		{1, 64}, {64, 64}, {65, 128}, {256 << 10, 256 << 10}, {256<<10 + 1, 320 << 10}, {1<<20 + 1, 1280 << 10}, {100, 128}, {3, 64},
	}
	var reused *inputBuffer
	for _, tt := range tests {
		content := []byte(strings.Repeat("x", tt.length))
		reused = reused.replace(content)
		grown := (*inputBuffer)(nil).replace(content[:1]).extend(content[1:])
		for _, b := range []*inputBuffer{reused, grown} {
			if charge := inputBufferSize(b.length()); charge != tt.want || cap(b.bytes) != tt.want || string(b.bytes) != string(content) {
				t.Errorf("%d bytes are charged %d and take %d, want %d", tt.length, charge, cap(b.bytes), tt.want)
			}
		}
	}
}

func TestATurnAllocatesNothing(t *testing.T) {
	r := newRig(t, nil)
	p := r.connect(unlimited)
	request := []byte("a\nb\n")
	allocations := testing.AllocsPerRun(100, func() {
		p.unread, p.got = request, p.got[:0]
		r.run()
	})
	if allocations > 0 || string(p.got) != string(request) {
		t.Errorf("got %q with %v allocations", p.got, allocations)
	}
}
