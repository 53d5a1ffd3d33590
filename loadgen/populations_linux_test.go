package loadgen_test

import (
	"encoding/binary"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/monitor"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// patient lets an open loop send all that was due, however slow the machine is.
func patient(address string, w workloads.Workload, duration time.Duration) loadgen.Options {
	return loadgen.Options{Servers: address, Workload: w, Duration: duration, Threads: 2, FinalWait: 5 * time.Minute}
}

func TestEveryOperationAndWatch(t *testing.T) {
	t.Parallel()
	address, _ := loadtest.StartRookery(t)
	options := patient(address, loadtest.Parse(t, loadtest.Everything), time.Second)
	options.Verify, options.Monitor = true, &monitor.Options{Interval: 200 * time.Millisecond}
	result := loadtest.MustRun(t, options)
	if err := result.Failure(); err != nil || result.Errors > 0 {
		t.Fatalf("%v in\n%v", err, result)
	}
	for i, population := range options.Workload.Populations {
		got := result.PerPopulation[i]
		if due := int64(population.Rate); due > 0 && got.Ops != due {
			t.Errorf("%s made %d operations; want %d", got.Name, got.Ops, due)
		}
		for name := range population.Mix {
			if got.PerOperation[name].Ops == 0 {
				t.Errorf("%s made no %s", got.Name, name)
			}
		}
		if (got.Events != nil) != (len(population.Watches) > 0) {
			t.Errorf("%s has the events %v", got.Name, got.Events)
		}
	}
	loadtest.WantShown(t, result, "event delay", "create_ephemeral_sequential", "Verified on 1 server", "standalone", "most queued")
	for path := range zktest.Connect(t, address).Tree() {
		if strings.HasPrefix(path, "/bench-") {
			t.Errorf("left %q", path)
		}
	}
}

func TestPhasesShapeTheRateAndSplitTheResults(t *testing.T) {
	t.Parallel()
	address, _ := loadtest.StartRookery(t)
	result := loadtest.MustRun(t, patient(address, loadtest.Parse(t, `
populations:
  - {name: steady, sessions: 2, depth: 64, rate: 100, znodes: 1, targets: {p99: 1h, errors: 0}}
  - {name: spiky, sessions: 3, depth: 64, rate: 100, znodes: 1, targets: {max: 1ns, event_p99: 1h}}
phases:
  - {name: ramp, duration: 1s, from: 0}
  - {name: spike, duration: 1s, load: 3, populations: spiky, targets: {errors: 0%}}
`), 0))
	for i, want := range []int64{150, 350} {
		got := result.PerPopulation[i]
		if got.Ops != want || got.PerPhase[0].Ops+got.PerPhase[1].Ops != want || got.PerPhase[0].Ops > 50 || got.PerPhase[0].Ops != got.PerSecond[0].Ops {
			t.Errorf("want %d operations of %s, at most 50 of them in the ramp; got\n%v", want, got.Name, result)
		}
	}
	if missed := result.MissedTargets(); len(result.Targets) != 5 || len(missed) != 2 {
		t.Errorf("want two of five targets missed, got %v", result.Targets)
	}
	loadtest.WantError(t, result.Failure(), "max of spiky was")
	loadtest.WantError(t, result.Failure(), "event_p99 of spiky was not measured")
	loadtest.WantShown(t, result, "MISSED", "spike")

	other := *result
	other.Machine.Host = "other"
	merged, err := results.Merge([]*results.Run{result, &other})
	if err != nil {
		t.Fatal(err)
	}
	if spiky := merged.PerPopulation[1]; spiky.Ops != 700 || spiky.PerPhase[1].Ops != 2*result.PerPopulation[1].PerPhase[1].Ops ||
		merged.Settings.Workload.Populations[1].Sessions != 6 || result.Settings.Workload.Populations[1].Sessions != 3 || len(merged.MissedTargets()) != 2 {
		t.Errorf("want twice the run, got\n%v", merged)
	}
}

func TestEventDelayCountsFromTheWrite(t *testing.T) {
	t.Parallel()
	const delay = 20 * time.Millisecond
	server, _ := loadtest.StartRookery(t)
	address := loadtest.StartProxy(t, server, loadtest.Tap{
		Request:      func(_ jute.Op, frame []byte) ([]byte, func([]byte) []byte) { return frame, nil },
		Notification: func() { time.Sleep(delay) }, // The fault itself.
	})
	// The notification comes before the reply on one connection, so none is missing at the end.
	result := loadtest.MustRun(t, patient(address, loadtest.Parse(t, "{sessions: 1, depth: 10, rate: 100, znodes: 1, mix: {set: 1}, watches: persistent}"), 100*time.Millisecond))
	// The writes come twice as fast as their notifications, so the later ones wait behind others.
	if e := result.Events; e == nil || e.Ops != 10 || result.Ops != 10 || e.Latency.P50 < micros(delay) || e.Latency.Max < micros(2*delay) {
		t.Errorf("want ten writes, each with a late notification; got\n%v", result)
	}
}

func TestConflictsAreCountedAndAreNoErrors(t *testing.T) {
	t.Parallel()
	address, _ := loadtest.StartRookery(t)
	// All are due at once, so they carry the same version.
	result := loadtest.MustRun(t, patient(address, loadtest.Parse(t,
		"{sessions: 1, depth: 10, rate: 1e9, znodes: 1, operations: {blind: set_versioned}, mix: {blind: 1}}"), 10*time.Nanosecond))
	if result.Ops != 10 || result.Conflicts != 9 || result.Errors != 0 {
		t.Errorf("want nine conflicts among ten writes, got\n%v", result)
	}
}

func TestShapesRun(t *testing.T) {
	for _, shape := range workloads.Shapes() {
		t.Run(shape.Name, func(t *testing.T) {
			t.Parallel()
			address, _ := loadtest.StartRookery(t)
			w := shape.Workload(20)
			w.Rate = 200
			options := patient(address, w, 500*time.Millisecond)
			options.Verify = true
			if result := loadtest.MustRun(t, options); result.Failure() != nil || result.Errors > 0 || result.Events == nil {
				t.Errorf("%v in\n%v", result.Failure(), result)
			}
		})
	}
}

// asSync makes a request one that changes nothing. Its reply has only a path, as that of a create has.
func asSync(frame []byte, path []byte) []byte {
	return jute.AppendBuffer(jute.AppendInt32(frame[:4:4], jute.OpSync), path)
}

func TestVerifyCatchesAServerThatLies(t *testing.T) {
	const replyHeader, entryHeader = 16, 9
	answer := func(entries []byte) func([]byte) []byte {
		return func(reply []byte) []byte { return jute.AppendMultiEnd(append(reply[:replyHeader], entries...)) }
	}
	// unconditional says whether a write of the history takes any version.
	unconditional := func(op jute.Op, frame []byte) bool {
		d := jute.NewDecoder(frame[min(8+entryHeader, len(frame)):])
		d.Buffer()
		d.Buffer()
		return op == jute.OpMulti && d.Int32() == jute.AnyVersion
	}
	for want, lie := range map[string]func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte){
		"acknowledged write is lost: 20 creates under": func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte) {
			d := jute.NewDecoder(frame[8:])
			if path := d.Buffer(); op == jute.OpCreate && strings.HasSuffix(string(path), "/s000000/000007") {
				return asSync(frame, path), nil
			}
			return nil, nil
		},
		"a write was doubled: at most 20 creates under": func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte) {
			d := jute.NewDecoder(frame[8:])
			path := d.Buffer()
			if op != jute.OpCreate || !strings.HasSuffix(string(path), "/s000000/000007") {
				return nil, nil
			}
			entry := append(jute.MultiHeader{Op: jute.OpCreate}.Append(nil), frame[8:]...)
			multi := append(jute.AppendInt32(frame[:4:4], jute.OpMulti), entry...)
			binary.BigEndian.PutUint32(entry[len(entry)-4:], uint32(jute.PersistentSequential))
			return jute.AppendMultiEnd(append(multi, entry...)), func(reply []byte) []byte { return jute.AppendBuffer(reply[:replyHeader], path) }
		},
		"acknowledged write is lost: write": func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte) {
			if !unconditional(op, frame) {
				return nil, nil
			}
			return asSync(frame, []byte("/")), answer((&jute.Stat{Version: 1}).Append(jute.MultiHeader{Op: jute.OpSetData}.Append(nil)))
		},
		"are not linearizable": func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte) {
			if !unconditional(op, frame) {
				return nil, nil
			}
			return asSync(frame, []byte("/")), answer(jute.AppendInt32(jute.MultiHeader{Op: jute.OpError}.Append(nil), jute.BadVersion))
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			server, _ := loadtest.StartRookery(t)
			lied := false
			address := loadtest.StartProxy(t, server, loadtest.Tap{Request: func(op jute.Op, frame []byte) ([]byte, func([]byte) []byte) {
				changed, onReply := lie(op, frame)
				if changed == nil || lied {
					return frame, nil
				}
				lied = true
				return changed, onReply
			}})
			options := patient(address, workloads.Workload{Sessions: 1, Depth: 20, Rate: 100, Znodes: 1, Mix: loadtest.Weights{"create": 1}}, 200*time.Millisecond)
			options.Verify = true
			result := loadtest.MustRun(t, options)
			loadtest.WantError(t, result.Failure(), want)
			loadtest.WantShown(t, result, "Verification FAILED")
		})
	}
}
