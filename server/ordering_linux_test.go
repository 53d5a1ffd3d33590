package server

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// checkPipelining has each client send a long random mix without waiting. Every read must
// show that client's last write before it, and every event must come where it belongs.
func checkPipelining(t *testing.T, clients []*zktest.Client) {
	requests := soak.Size(2000, 6000)
	var running sync.WaitGroup
	for seed, c := range clients {
		path := c.Create("/own", "0", jute.PersistentSequential)
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		var script []zktest.Request
		var want []string // What must arrive, events included.
		value, watching := 0, false
		for range requests {
			switch choice := random.IntN(100); {
			case choice < 25:
				value++
				if watching {
					want, watching = append(want, "event"), false
				}
				script, want = append(script, zktest.SetData(path, number(value), int32(value-1))), append(want, fmt.Sprint("OK ", value))
			case choice < 30:
				script, want = append(script, zktest.SetData(path, nil, -2)), append(want, "BadVersion 0")
			case choice < 33:
				script, want = append(script, zktest.Sync(path)), append(want, "OK 0")
			case choice < 34:
				script, want = append(script, zktest.GetACL(path)), append(want, fmt.Sprint("OK ", value))
			default:
				watch := choice < 45
				watching = watching || watch
				script, want = append(script, zktest.GetData(path, watch)), append(want, fmt.Sprint("OK ", value))
			}
		}
		running.Go(func() {
			for rest := script; len(rest) > 0; {
				n := min(len(rest), 1+random.IntN(200))
				if err := c.Send(rest[:n]...); err != nil {
					t.Error(err)
					return
				}
				rest = rest[n:]
			}
		})
		running.Go(func() {
			var last jute.Zxid
			for i := range want {
				reply, err := c.Receive()
				got := fmt.Sprint(reply.Code, " ", reply.Stat.Version)
				if reply.IsEvent() {
					got = "event"
				}
				if err != nil || got != want[i] || reply.Zxid < last {
					t.Errorf("seed %d, message %d: got %v, %v after zxid %v; want %s", seed, i, reply, err, last, want[i])
					c.Close()
					return
				}
				last = reply.Zxid
			}
		})
	}
	running.Wait()
}

// checkEventsPrecedeTheirChange has readers race a writer on other connections.
func checkEventsPrecedeTheirChange(t *testing.T, writer *zktest.Client, readers []*zktest.Client) {
	writes := soak.Size(600, 1500)
	writer.Create("/raced", "0", jute.Persistent)
	var running sync.WaitGroup
	for _, c := range readers {
		c.AllOK(zktest.Sync("/"), zktest.AddWatch("/raced", 0))
		running.Go(func() {
			for events := 0; events < writes; {
				reply, err := c.Do(zktest.GetData("/raced", false))
				events += len(c.TakeEvents())
				if shown, _ := strconv.Atoi(string(reply.Data)); err != nil || shown != events {
					t.Errorf("a read shows write %d after %d events: %v", shown, events, err)
					return
				}
			}
		})
	}
	for n := 1; n <= writes; n += 3 {
		writer.AllOK(zktest.SetData("/raced", number(n), -1), zktest.SetData("/raced", number(n+1), -1), zktest.SetData("/raced", number(n+2), -1))
	}
	running.Wait()
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	withEachReactorCount(t, func(t *testing.T, f *fixture) {
		checkPipelining(t, []*zktest.Client{f.connect(), f.connect(), f.connect(), f.connect()})
	})
}

func TestAClientHearsOfAChangeBeforeItCanSeeIt(t *testing.T) {
	withEachReactorCount(t, func(t *testing.T, f *fixture) {
		checkEventsPrecedeTheirChange(t, f.connect(), []*zktest.Client{f.connect(), f.connect(), f.connect()})
	})
}

func TestLargeReadsBehindAWriteArePacedAndAllAnswered(t *testing.T) {
	c := startWith(t, nil).connect()
	value := bytes.Repeat([]byte("v"), 1_000_000)
	requests := []zktest.Request{zktest.Create("/large", value, jute.Persistent)}
	for range 150 { // Twice the limit on unsent output.
		requests = append(requests, zktest.SetData("/", nil, -1), zktest.GetData("/large", false))
	}
	send(t, c, requests...)
	for _, request := range requests {
		if reply := receive(t, c); reply.Code != jute.OK || (request.Op == jute.OpGetData && !bytes.Equal(reply.Data, value)) {
			t.Fatalf("got %v", reply.ReplyHeader)
		}
	}
}

func TestWritersWaitForCreditWhileReadersCarryOn(t *testing.T) {
	withEachReactorCount(t, writersWaitForCredit)
}

func writersWaitForCredit(t *testing.T, f *fixture) {
	const writers, each = 20, 5000 // More than the server takes in at once.
	reader := f.connect()
	reader.Create("/p", "", jute.Persistent)
	clients := make([]*zktest.Client, writers)
	for i := range clients {
		clients[i] = f.connect()
	}
	requests := make([]zktest.Request, each)
	for i := range requests {
		requests[i] = zktest.SetData("/p", nil, -1)
	}
	_, release := f.stallSyncs()
	var running sync.WaitGroup
	for _, c := range clients {
		running.Go(func() {
			if _, err := c.DoAll(requests...); err != nil {
				t.Error(err)
			}
		})
	}
	outstanding := 0
	zktest.WaitFor(t, "the credit to run out", func() bool {
		outstanding, _ = strconv.Atoi(f.metric("outstanding_requests"))
		return outstanding >= 1<<16
	})
	if stat := reader.OK(zktest.Exists("/p", false)).Stat; stat.Version != 0 || outstanding > 1<<16+f.reactors*4096 { // Each reactor may pass the limit by one job.
		t.Errorf("version %d, with %d requests taken in", stat.Version, outstanding)
	}
	release()
	running.Wait()
	if version := reader.OK(zktest.Exists("/p", false)).Stat.Version; version != writers*each {
		t.Errorf("%d writes were applied", version)
	}
	f.waitForMetric("outstanding_requests", 0)
}

func TestAResumedSessionSeesWhatItsOldConnectionWrote(t *testing.T) {
	f := startWith(t, nil)
	old := f.connect()
	stalled, release := f.stallSyncs()
	send(t, old, zktest.Create("/lock", nil, jute.Ephemeral))
	<-stalled
	conn, err := zktest.Open(f.Addr(), old.Resume())
	if err != nil {
		t.Fatal(err)
	}
	resumed := zktest.Wrap(t, conn)
	send(t, resumed, zktest.Exists("/lock", false))
	old.WantClosed()
	release()
	if err := resumed.AwaitSession(); err != nil || receive(t, resumed).Stat.EphemeralOwner != old.Session {
		t.Errorf("the resumed session does not see its lock: %v", err)
	}
}
