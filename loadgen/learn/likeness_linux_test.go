package learn_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"rookery/internal/testing/soak"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/learn"
	"rookery/loadgen/monitor"
	"rookery/loadgen/workloads"
)

// traffic is what a proxy has counted of a run. It owes nothing to the generator's figures or to learn's.
type traffic struct {
	// mix counts reads, sets, creates, deletes, sessions and notifications, with each entry of a multi by itself.
	mix                             map[string]float64
	requests, txns, values, written float64
	znodes, znodesAtEnd, seconds    float64
}

func (tr *traffic) count(op jute.Op, d *jute.Decoder) {
	switch op {
	case jute.OpMulti:
		var header jute.MultiHeader
		for header.Decode(d); !header.Done && d.Err() == nil; header.Decode(d) {
			tr.count(header.Op, d)
		}
	case jute.OpCreate, jute.OpSetData:
		d.Buffer()
		tr.values, tr.written = tr.values+1, tr.written+float64(len(d.Buffer()))
		if op == jute.OpCreate {
			d.RawACLs()
		}
		d.Int32()
		tr.mix[map[jute.Op]string{jute.OpCreate: "creates", jute.OpSetData: "sets"}[op]]++
	case jute.OpDelete, jute.OpCheck:
		d.Buffer()
		d.Int32()
		if op == jute.OpDelete {
			tr.mix["deletes"]++
		}
	case jute.OpCloseSession:
		tr.mix["sessions"]++
	default:
		tr.mix["reads"]++
	}
}

// meter runs a workload through a proxy. It calls begin and end around the load, and counts only between them.
// In a quick test that is the whole of a load which is sure to be sent, so the counts do not depend on the machine's speed.
func meter(t *testing.T, server string, w workloads.Workload, length time.Duration, begin, end func()) traffic {
	t.Helper()
	var mu sync.Mutex
	var counted traffic
	tr := traffic{mix: map[string]float64{}}
	address := loadtest.StartProxy(t, server, loadtest.Tap{
		Request: func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte) {
			mu.Lock()
			defer mu.Unlock()
			if d := jute.NewDecoder(frame[8:]); op != jute.OpPing {
				tr.requests++
				tr.count(op, &d)
			}
			return frame, nil
		},
		Notification: func() {
			mu.Lock()
			defer mu.Unlock()
			tr.mix["notifications"]++
		},
	})
	var began time.Time
	var zxid uint64
	options := loadgen.Options{Servers: address, Workload: w, Duration: length, Threads: 1, FinalWait: 10 * time.Minute}
	options.AwaitStart = func(ctx context.Context) error {
		begin()
		var reading monitor.Reading
		reading, zxid = monitor.Srvr(ctx, server, nil)
		mu.Lock()
		defer mu.Unlock()
		tr, began = traffic{mix: map[string]float64{}, znodes: reading.Values["znode_count"]}, time.Now()
		return nil
	}
	options.OnLoadEnd = func() {
		reading, last := monitor.Srvr(t.Context(), server, nil)
		mu.Lock()
		counted = tr
		counted.znodesAtEnd = reading.Values["znode_count"]
		counted.mix, counted.seconds, counted.txns = maps.Clone(tr.mix), time.Since(began).Seconds(), float64(last-zxid)
		mu.Unlock()
		end()
	}
	if result := loadtest.MustRun(t, options); result.Failure() != nil || result.Errors > 0 {
		t.Fatalf("%v in\n%v", result.Failure(), result)
	}
	return counted
}

// replay runs what was learned for as long as it was watched. A quick test hurries a slow machine's time, and raises the rate to match.
func replay(t *testing.T, server string, lesson *learn.Lesson, length time.Duration) traffic {
	t.Helper()
	text, err := lesson.File(false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("learned:\n%s", text)
		}
	})
	w := loadtest.Parse(t, string(text))
	if soak.Size(true, false) {
		w.Rate *= lesson.Length().Seconds() / length.Seconds()
	}
	return meter(t, server, w, length, func() {}, func() {})
}

func sum(counts map[string]float64) (total float64) {
	for _, count := range counts {
		total += count
	}
	return total
}

// wantAlike allows 10% on each size and rate, and on the mix: the part of one load that would have to change its kind to give the other.
func wantAlike(t *testing.T, original, learned traffic) {
	t.Helper()
	var moved float64
	for _, kind := range []string{"reads", "sets", "creates", "deletes", "sessions", "notifications"} {
		moved += math.Abs(original.mix[kind]/sum(original.mix)-learned.mix[kind]/sum(learned.mix)) / 2
	}
	report, worst := []string{fmt.Sprintf("mix %.1f%%", 100*moved)}, moved
	// Both loads were due in the same time, so equal counts are equal rates. Only a full test also goes by the clock.
	speed := soak.Size(1, original.seconds/learned.seconds)
	for _, figure := range []struct {
		name       string
		want, have float64
	}{
		{"requests", original.requests, learned.requests * speed}, {"txns", original.txns, learned.txns * speed},
		{"value size", original.written / original.values, learned.written / learned.values}, {"znodes", original.znodes, learned.znodes},
	} {
		off := figure.have/figure.want - 1
		report, worst = append(report, fmt.Sprintf("%s %+.1f%%", figure.name, 100*off)), max(worst, math.Abs(off))
	}
	t.Logf("%s; %.0f and %.0f requests/s", strings.Join(report, ", "), original.requests/original.seconds, learned.requests/learned.seconds)
	if !(worst <= 0.1) {
		t.Errorf("the learned workload is off by over 10%%:\noriginal %+v\nlearned  %+v", original, learned)
	}
}

// quickLoads are small, and so fast that a short run has enough operations to judge.
var quickLoads = map[string]struct {
	size int
	rate float64
}{"clickhouse": {4, 1000}, "kafka": {5, 1500}, "registry": {40, 400}, "curator": {20, 1000}, "config-push": {20, 600}}

func loadOf(shape workloads.Shape) (workloads.Workload, time.Duration) {
	quick := shape.Workload(quickLoads[shape.Name].size)
	quick.Rate = quickLoads[shape.Name].rate
	return soak.Size(quick, shape.Workload(shape.Size)), soak.Size(500*time.Millisecond, 30*time.Second)
}

func learnLive(t *testing.T, server string, shape workloads.Shape) {
	t.Helper()
	w, length := loadOf(shape)
	var session *learn.Session
	var lesson *learn.Lesson
	var err error
	original := meter(t, server, w, length,
		func() { session, err = learn.Begin(t.Context(), server, loadgen.Access{}) },
		func() {
			if err == nil {
				lesson, err = session.End(t.Context())
			}
		})
	if err != nil {
		t.Fatal(err)
	}
	wantAlike(t, original, replay(t, server, lesson, length))
}

func TestEachShapeIsLearnedFromARunningServer(t *testing.T) {
	for _, shape := range workloads.Shapes() {
		t.Run(shape.Name, func(t *testing.T) {
			t.Parallel()
			server, _ := loadtest.StartRookery(t)
			learnLive(t, server, shape)
		})
	}
}

func learnFiles(t *testing.T, server, dataDir string, shape workloads.Shape) {
	t.Helper()
	w, length := loadOf(shape)
	zxid := func() jute.Zxid {
		_, zxid := monitor.Srvr(t.Context(), server, nil)
		return jute.Zxid(zxid)
	}
	files := learn.Files{DataDir: dataDir}
	original := meter(t, server, w, length, func() { files.From = zxid() + 1 }, func() { files.To = zxid() })
	lesson, err := learn.FromFiles(t.Context(), files)
	if err != nil {
		t.Fatal(err)
	}
	learned := replay(t, server, lesson, length)
	for _, tr := range []*traffic{&original, &learned} { // A log has only the writes.
		tr.requests -= tr.mix["reads"]
		delete(tr.mix, "reads")
		delete(tr.mix, "notifications")
	}
	// A log shows the tree at the end, which has what the load has added.
	original.znodes = original.znodesAtEnd
	wantAlike(t, original, learned)
}

func TestEachShapesWritesAreLearnedFromDataFiles(t *testing.T) {
	for _, shape := range workloads.Shapes() {
		t.Run(shape.Name, func(t *testing.T) {
			t.Parallel()
			server, dataDir := loadtest.StartRookery(t)
			learnFiles(t, server, dataDir, shape)
		})
	}
}
