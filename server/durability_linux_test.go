package server

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"rookery/internal/testing/memfs"
	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// step n creates /n/<n> and sets /n to n, so any state names the last step that it holds.
func step(n int) zktest.Request {
	return zktest.Multi(zktest.Create(fmt.Sprint("/n/", n), make([]byte, 300), jute.Persistent), zktest.SetData("/n", number(n), -1))
}

// stepsHeld checks that a server holds whole steps with no gap, and returns how many.
func stepsHeld(t *testing.T, c *zktest.Client) int {
	t.Helper()
	if !c.Has("/n") {
		return -1
	}
	last, err := strconv.Atoi(c.Get("/n"))
	if children := c.OK(zktest.GetChildren("/n", false)).Children; err != nil || len(children) != last {
		t.Fatalf("the last step is %d, but %d are held: %v", last, len(children), err)
	}
	return last
}

func TestAPowerCutAtAnyFileOperationLosesNoAcknowledgedWrite(t *testing.T) {
	type cut struct {
		disk         *memfs.FS
		acknowledged int
		op           memfs.Op
	}
	var mu sync.Mutex
	var cuts []cut
	var acknowledged atomic.Int64
	acknowledged.Store(-1)
	disk := memfs.New()
	disk.SetHook(func(op memfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for _, kind := range []uint64{0, 2} { // Lose all that is unsynced, and a random part.
			before := int(acknowledged.Load())
			cuts = append(cuts, cut{disk.Crash(uint64(len(cuts))*4 + kind), before, op})
		}
		return nil
	})

	const depth = 4
	rounds := soak.Size(6, 12)
	extra := settings{"snapCount": "10", "autopurge.purgeInterval": "1", "dataLogDir": "/log"}
	next := 1
	for life := range 2 { // The second start recovers, and purges.
		extra["rookery.reactors"] = strconv.Itoa(life + 1)
		f := startOn(t, disk, readSettings(t, extra))
		c := f.connect()
		if life == 0 {
			c.Create("/n", "0", jute.Persistent)
			acknowledged.Store(0)
		}
		for range rounds {
			for i := range depth {
				send(t, c, step(next+i))
			}
			for range depth {
				if reply := receive(t, c); reply.Outcome() != jute.OK {
					t.Fatal(reply)
				}
				acknowledged.Store(int64(next))
				next++
			}
		}
		zktest.WaitFor(t, "a snapshot", func() bool { return strings.Contains(f.log.String(), "wrote a snapshot") })
		if err := f.Close(); err != nil {
			t.Fatal(err)
		}
	}

	t.Logf("%d cuts", len(cuts))
	for i, cut := range cuts {
		f := startOn(t, cut.disk, readSettings(t, extra))
		c := f.connect()
		if held := stepsHeld(t, c); held < cut.acknowledged {
			t.Fatalf("cut %d, before %v: step %d was acknowledged, but only %d is held", i, cut.op, cut.acknowledged, held)
		}
		c.Create("/after", "", jute.Persistent)
		c.Close()
		if err := f.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestNothingIsShownBeforeItIsSynced(t *testing.T) { withEachReactorCount(t, nothingIsShownEarly) }

func nothingIsShownEarly(t *testing.T, f *fixture) {
	writer, reader := f.connect(), f.connect()
	reader.Want(jute.NoNode, zktest.Exists("/p", true))
	stalled, release := f.stallSyncs()
	send(t, writer, zktest.Create("/p", nil, jute.Persistent), zktest.Auth("ip", ""))
	<-stalled
	if first := receive(t, writer); first.Xid != jute.XidAuth || reader.Has("/p") || len(reader.TakeEvents()) > 0 {
		t.Fatalf("the create showed before its sync; the writer got %v", first)
	}
	release()
	if reply, event := receive(t, writer), reader.NextEvent(); reply.Path != "/p" || event.Event != jute.NodeCreated {
		t.Errorf("got %v and %v", reply, event)
	}
}

func TestABrokenDiskAcknowledgesNothingAndStopsTheServer(t *testing.T) {
	for want, breakDisk := range map[syscall.Errno]func(*memfs.FS){
		syscall.ENOSPC: func(disk *memfs.FS) { disk.SetCapacity(disk.Used()) },
		syscall.EIO: func(disk *memfs.FS) {
			disk.SetHook(func(op memfs.Op) error {
				if op.Kind == memfs.Sync {
					return syscall.EIO
				}
				return nil
			})
		},
	} {
		f := startWith(t, nil)
		c := f.connect()
		c.Create("/kept", "", jute.Persistent)
		breakDisk(f.disk)
		send(t, c, zktest.Create("/lost", make([]byte, 200_000), jute.Persistent))
		c.WantClosed()
		<-f.Done()
		if !errors.Is(f.Close(), want) {
			t.Errorf("the server stopped with %v, want %v", f.Close(), want)
		}
		c = startOn(t, f.disk.Clone(), readSettings(t, nil)).connect()
		if !c.Has("/kept") || c.Has("/lost") {
			t.Errorf("after %v the restarted server holds the wrong nodes", want)
		}
	}
}

func TestSessionsAndTheirEphemeralsSurviveARestart(t *testing.T) {
	extra := settings{"tickTime": "50", "snapCount": "4"}
	f := startWith(t, extra)
	kept := f.connect()
	kept.Create("/kept", "", jute.Ephemeral)
	for i := range 10 {
		kept.Set("/kept", string(number(i)))
	}
	abandoned := f.connect()
	abandoned.Create("/abandoned", "", jute.Ephemeral)
	short := abandoned.Resume()
	short.Timeout = 1

	f = startOn(t, f.disk.Crash(0), readSettings(t, extra))
	kept = zktest.ConnectWith(t, f.Addr(), kept.Resume())
	kept.OK(zktest.Exists("/abandoned", true))
	zktest.ConnectWith(t, f.Addr(), short)
	if event := kept.NextEvent(); event.Event != jute.NodeDeleted || kept.Get("/kept") != "9" {
		t.Errorf("got %v", event)
	}
}

func TestASecondServerOnOneDataDirIsRefused(t *testing.T) {
	f := startWith(t, nil)
	if _, err := start(readSettings(t, nil), f.disk, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "/data") {
		t.Errorf("got %v", err)
	}
	f.connect().Create("/still-serving", "", jute.Persistent)
}

func TestAStandaloneCounterCarriesIntoTheNextEpoch(t *testing.T) {
	c := readSettings(t, nil)
	c.EpochLength = 3
	f := startOn(t, memfs.New(), c)
	client := f.connect()
	client.Create("/n", "0", jute.Persistent)
	if last := client.AllOK(step(1), step(2), step(3), step(4), step(5))[4].Zxid; last != jute.NewZxid(2, 1) {
		t.Errorf("the seventh txn is %v", last)
	}
	if held := stepsHeld(t, startOn(t, f.disk.Crash(0), c).connect()); held != 5 {
		t.Errorf("%d steps survived", held)
	}
}
