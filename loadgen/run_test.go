package loadgen_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/descriptors"
	"rookery/internal/testing/fakeserver"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/internal/poll"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

func wantNothingLeft(t *testing.T, server *fakeserver.Server, paths ...string) {
	t.Helper()
	if state := server.State(); !slices.Equal(state.Paths, append([]string{"/"}, paths...)) || state.Sessions != 0 {
		t.Errorf("left %d sessions and the znodes %q", state.Sessions, state.Paths)
	}
}

// runUntil runs a load until the server has answered count more requests of type op than had come before the measurement.
func runUntil(t *testing.T, options loadgen.Options, server *fakeserver.Server, op jute.Op, count int64) *results.Run {
	t.Helper()
	options.Duration = time.Minute
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options.OnBoundary = func() {
		goal := server.State().Requests[op] + count
		go func() {
			for ctx.Err() == nil && server.State().Requests[op] < goal {
				time.Sleep(time.Millisecond)
			}
			cancel()
		}()
	}
	result, err := loadgen.Run(ctx, options)
	if !errors.Is(err, context.Canceled) || result == nil || !result.Interrupted {
		t.Fatalf("run = %v, %v; want an interrupted result", result, err)
	}
	return result
}

func TestCountsAgreeWithTheServer(t *testing.T) {
	pollers := map[string]func(int) (poll.Poller, error){
		"native": poll.New, "portable": func(slots int) (poll.Poller, error) { return poll.NewPortable(slots), nil },
	}
	for name, newPoller := range pollers {
		for _, rate := range []float64{0, 5000} {
			server, address := loadtest.StartFake(t, fakeserver.Options{})
			options := loadgen.Options{Servers: address, Duration: 200 * time.Millisecond, Threads: 2, Workload: workloads.Workload{
				Sessions: 5, Depth: 200, Rate: rate, Mix: loadtest.EveryOperation, Znodes: 25, Children: 10, ValueBytes: 8, MaxValueBytes: 3000, Keys: "zipf",
			}}
			result, err := loadgen.RunWithPoller(t.Context(), options, newPoller)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			served := server.State().Requests
			for kind, op := range map[string]jute.Op{"get": jute.OpGetData, "set": jute.OpSetData, "exists": jute.OpExists, "sync": jute.OpSync} {
				if got := result.PerOperation[kind].Ops; got != served[op] {
					t.Errorf("%s at rate %v: counted %d of %s, the server %d", name, rate, got, kind, served[op])
				}
			}
			if rate > 0 && (result.Ops != 1000 || len(result.PerOperation) != len(loadtest.EveryOperation)) {
				t.Errorf("%s: %d operations of %d kinds; want the 1000 that were due, of every kind", name, result.Ops, len(result.PerOperation))
			}
			if result.Errors != 0 || result.PerSecond[0].Ops != result.Ops {
				t.Errorf("%s: %d errors, and %d of %d operations in the only second", name, result.Errors, result.PerSecond[0].Ops, result.Ops)
			}
			wantNothingLeft(t, server)
		}
	}
}

func TestWarmupIsNotCounted(t *testing.T) {
	server, address := loadtest.StartFake(t, fakeserver.Options{})
	options := loadtest.Quick(address)
	options.Workload.Rate, options.Warmup = 100, time.Second
	// Only a stall as long as the whole warm-up could carry all its replies into the measurement.
	if result, served := loadtest.MustRun(t, options), server.State().Requests[jute.OpGetData]; served != 110 || result.Ops < 10 || result.Ops == served {
		t.Errorf("counted %d of the %d reads served; want 110 served, and the first 100 left out", result.Ops, served)
	}
}

func TestEveryValueSizeIsChecked(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {3, 12}, {8, 8}, {300_000, 600_000}} {
		_, address := loadtest.StartFake(t, fakeserver.Options{})
		options := loadtest.Quick(address)
		options.Workload = workloads.Workload{Sessions: 2, Depth: 16, Znodes: 3, Rate: 300, Mix: loadtest.Weights{"get": 1, "set": 1}, ValueBytes: size[0], MaxValueBytes: size[1]}
		if result := loadtest.MustRun(t, options); result.Ops != 30 {
			t.Errorf("values of %v bytes: %d operations; want 30", size, result.Ops)
		}
	}
}

// A generator that waited for the frozen server before starting its clock would show one slow operation in 1,000.
func TestFreezeShowsInTheTail(t *testing.T) {
	const freeze, duration = 400 * time.Millisecond, time.Second
	reads := 0
	_, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData {
			reads++
			if reads == 100 {
				time.Sleep(freeze)
			}
		}
		return reply
	}})
	result := loadtest.MustRun(t, loadgen.Options{Servers: address, Duration: duration, Workload: workloads.Workload{Sessions: 1, Znodes: 1, Rate: 1000}})
	// The slowest 1% were due in the freeze's first 1% of the run. A busy machine only adds to that.
	if least := float64((freeze - duration/100 - 2*time.Millisecond).Microseconds()); result.Latency.P99 < least {
		t.Errorf("p99 = %v µs; want at least %v", result.Latency.P99, least)
	}
	if result.Ops+result.Unsent != 1000 {
		t.Errorf("%d operations and %d unsent; want 1000 in all", result.Ops, result.Unsent)
	}
}

func TestWrongRepliesFailTheRun(t *testing.T) {
	const header, value = 16, 16 + 4
	const stat = value + 100
	flip := func(at int) func([]byte) []byte {
		return func(reply []byte) []byte { reply[at] ^= 0x40; return reply }
	}
	replayFirst := func() func([]byte) []byte {
		var first []byte
		return func(reply []byte) []byte {
			if first == nil {
				first = bytes.Clone(reply[header:])
			}
			return append(reply[:header], first...)
		}
	}
	tests := []struct {
		name, want string
		op         jute.Op
		mix        loadtest.Weights
		znodes     int
		tamper     func(reply []byte) []byte
	}{
		{"a changed byte", "not a value", jute.OpGetData, nil, 1, flip(value + 50)},
		{"another znode's value", "not a value", jute.OpGetData, nil, 20, replayFirst()},
		{"a stale value", "stale read", jute.OpGetData, loadtest.Weights{"get": 1, "set": 1}, 1, replayFirst()},
		{"a wrong xid", "xid", jute.OpGetData, nil, 1, flip(2)},
		{"a zxid from the past", "zxid went back", jute.OpGetData, nil, 1, func(r []byte) []byte { clear(r[4:12]); return r }},
		{"a wrong dataLength", "Stat", jute.OpGetData, nil, 1, flip(stat + 55)},
		{"an mzxid from the future", "Stat", jute.OpGetData, nil, 1, flip(stat + 10)},
		{"a short body", "cut short", jute.OpGetData, nil, 1, func(r []byte) []byte { return r[:len(r)-1] }},
		{"a short header", "a frame of 3 bytes", jute.OpGetData, nil, 1, func(r []byte) []byte { return r[:3] }},
		{"a write that changed nothing", "Stat", jute.OpSetData, loadtest.Weights{"set": 1}, 1, replayFirst()},
		{"a version that stands still", "contradicts", jute.OpSetData, loadtest.Weights{"set": 1}, 1, func(r []byte) []byte { r[header+35] = 1; return r }},
		{"an owner on a lasting znode", "Stat", jute.OpExists, loadtest.Weights{"exists": 1}, 1, flip(header + 51)},
		{"a sync of another path", "another path", jute.OpSync, loadtest.Weights{"sync": 1}, 1, flip(header + 6)},
		{"a child listed twice", "children listed", jute.OpGetChildren, loadtest.Weights{"list": 1}, 5, func(r []byte) []byte {
			if string(r[value+4:][:5]) == "00000" && r[header+3] == 5 && len(r) > value+20 {
				copy(r[value:], r[value+10:][:10])
			}
			return r
		}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			cleaning := false
			server, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
				cleaning = cleaning || op == jute.OpDelete
				if op != tt.op || cleaning {
					return reply
				}
				return tt.tamper(reply)
			}})
			result, err := loadgen.Run(t.Context(), loadgen.Options{Servers: address, Duration: time.Minute, Workload: workloads.Workload{Sessions: 1, Znodes: tt.znodes, Mix: tt.mix}})
			if result != nil || !errors.Is(err, loadgen.ErrWrongReply) {
				t.Fatalf("Run = %v, %v; want a wrong reply", result, err)
			}
			loadtest.WantError(t, err, tt.want)
			if paths := server.State().Paths; len(paths) != 1 {
				t.Errorf("left %q", paths)
			}
		})
	}
}

func TestErrorsAreCountedByCode(t *testing.T) {
	reads := 0
	_, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op != jute.OpGetData {
			return reply
		}
		reads++
		if reads%4 == 0 {
			return jute.AppendInt32(reply[:12], jute.Throttled)
		}
		return reply
	}})
	result := loadtest.MustRun(t, loadtest.Quick(address))
	if result.Ops != 75 || result.Errors != 25 || result.ErrorsByCode["Throttled"] != 25 || result.PerOperation["get"].Errors != 25 {
		t.Errorf("want 75 successes and 25 throttled, got\n%v", result)
	}
}

func TestScenariosRunAndCleanUpWhenInterrupted(t *testing.T) {
	for _, tt := range loadtest.Scenarios {
		t.Run(tt.Measured, func(t *testing.T) {
			server, address := loadtest.StartFake(t, fakeserver.Options{})
			result := runUntil(t, loadgen.Options{Servers: address, Workload: tt.Workload}, server, tt.Op, 20*tt.PerRound)
			if result.PerOperation[tt.Measured].Ops < 10 || result.Errors > 0 {
				t.Errorf("want at least 10 of %s and no errors, got\n%v", tt.Measured, result)
			}
			if paths := server.State().Paths; len(paths) != 1 {
				t.Errorf("left %q", paths)
			}
		})
	}
}

func TestScenariosRideThroughLostConnections(t *testing.T) {
	for _, tt := range loadtest.Scenarios {
		t.Run(tt.Measured, func(t *testing.T) {
			var seen int64
			server, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
				if op == tt.Op {
					seen++
					if seen%(3*tt.PerRound+1) == 0 && seen < 20*tt.PerRound {
						return nil
					}
				}
				return reply
			}})
			result := runUntil(t, loadgen.Options{Servers: address, Workload: tt.Workload}, server, tt.Op, 60*tt.PerRound)
			if result.PerOperation[tt.Measured].Ops < 30 {
				t.Errorf("want at least 30 of %s, got\n%v", tt.Measured, result)
			}
			// A ramp loses connections that it was closing anyway.
			if tt.Workload.Scenario != workloads.Ramp && (result.Reconnects == 0 || result.ErrorsByCode["ConnectionLoss"] == 0 || result.LongestGapMillis == 0) {
				t.Errorf("the outages do not show in\n%v", result)
			}
			if paths := server.State().Paths; len(paths) != 1 {
				t.Errorf("left %q", paths)
			}
		})
	}
}

func TestFailoverToAnotherServerReportsTheGap(t *testing.T) {
	const outage = 50 * time.Millisecond
	first, second := loadtest.Listen(t), loadtest.Listen(t)
	var server *fakeserver.Server
	reads := 0
	server = fakeserver.New(fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData {
			reads++
			if reads == 10 {
				first.Close()
				time.AfterFunc(outage, func() { server.Serve(second) })
				return nil
			}
		}
		return reply
	}})
	go server.Serve(first)
	options := loadgen.Options{Servers: first.Addr().String() + "," + second.Addr().String(), Workload: workloads.Workload{Sessions: 1, Znodes: 1}}
	result := runUntil(t, options, server, jute.OpGetData, 50)
	if result.Reconnects != 1 || result.Errors != 1 || result.LongestGapMillis < results.Millis(outage) {
		t.Errorf("want one lost read and a gap of at least %v, got\n%v", outage, result)
	}
	wantNothingLeft(t, server)
}

func TestLostNotificationFailsTheRun(t *testing.T) {
	for _, scenario := range []workloads.Scenario{workloads.Fanout, workloads.Discovery} {
		_, address := loadtest.StartFake(t, fakeserver.Options{Deaf: true})
		_, err := loadgen.Run(t.Context(), loadgen.Options{Servers: address, Duration: time.Minute, Workload: workloads.Workload{Scenario: scenario, Sessions: 3, Znodes: 1}})
		loadtest.WantError(t, err, "before the notification")
	}
}

func TestLockGrantedOutOfTurnFailsTheRun(t *testing.T) {
	// Each contender is shown a queue that holds only itself, with an ever lower number.
	var own []byte
	number := 9
	_, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		switch {
		case op == jute.OpCreate && bytes.Contains(reply, []byte("/s000000/")):
			own = bytes.Clone(reply[bytes.LastIndexByte(reply, '/')+1:])
		case op == jute.OpGetChildren && own != nil:
			number--
			own[len(own)-1] = byte('0' + number)
			reply, own = jute.AppendBuffer(binary.BigEndian.AppendUint32(reply[:16], 1), own), nil
		case op == jute.OpDelete && number == 8:
			clear(reply[12:16])
		}
		return reply
	}})
	_, err := loadgen.Run(t.Context(), loadgen.Options{Servers: address, Duration: time.Minute, Workload: workloads.Workload{Scenario: workloads.Lock, Sessions: 1, Znodes: 1}})
	loadtest.WantError(t, err, "overtaken")
}

func TestCreateLimitBoundsTheTree(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{})
	options := loadtest.Quick(address)
	options.Workload.Sessions, options.Workload.Depth, options.Workload.Mix, options.Workload.CreateLimit = 1, 100, loadtest.Weights{"create": 1}, 40
	result := loadtest.MustRun(t, options)
	if result.PerOperation["create"].Ops != 70 || result.PerOperation["delete"].Ops != 30 || !strings.Contains(result.String(), "create_limit") {
		t.Errorf("want 70 creates, 30 deletes and a warning, got\n%v", result)
	}
}

func TestChrootAndDigest(t *testing.T) {
	server, address := loadtest.StartFake(t, fakeserver.Options{Digest: "app:secret"}, "/app", "/app/keep")
	options := loadtest.Quick(address + "/app/")
	_, err := loadgen.Run(t.Context(), options)
	loadtest.WantError(t, err, "NoAuth")

	options.Digest = "app:secret"
	var phases []string
	options.Progress = func(p loadgen.Progress) { phases = append(phases, p.Phase) }
	text, err := json.Marshal(loadtest.MustRun(t, options))
	if err != nil || bytes.Contains(text, []byte("secret")) {
		t.Errorf("the JSON must hold no password: %s, %v", text, err)
	}
	if !strings.Contains(phases[0], " /app/bench-") || !slices.Contains(phases, "measuring") {
		t.Errorf("phases = %q", phases)
	}

	options.Servers = address + "/missing"
	_, err = loadgen.Run(t.Context(), options)
	loadtest.WantError(t, err, "chroot does not exist")
	wantNothingLeft(t, server, "/app", "/app/keep")
}

func TestLimitsAreNamed(t *testing.T) {
	server, address := loadtest.StartFake(t, fakeserver.Options{MaxConnections: 3})
	_, err := loadgen.Run(t.Context(), loadtest.Quick(address))
	loadtest.WantError(t, err, "with 3 of 4 sessions open")
	loadtest.WantError(t, err, "maxClientCnxns=0")
	wantNothingLeft(t, server)

	options := loadtest.Quick(address)
	options.Workload.Sessions, options.Workload.Depth = min(descriptors.Limit(), workloads.MaxSessions), 1
	if descriptors.Limit() <= workloads.MaxSessions {
		_, err = loadgen.Run(t.Context(), options)
		loadtest.WantError(t, err, "ulimit -n")
	}
}

func TestStartTime(t *testing.T) {
	server, address := loadtest.StartFake(t, fakeserver.Options{})
	options := loadtest.Quick(address)
	options.StartAt = time.Now()
	_, err := loadgen.Run(t.Context(), options)
	loadtest.WantError(t, err, "after the start time")

	options.StartAt = time.Now().Add(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	options.Progress = func(p loadgen.Progress) {
		if strings.HasPrefix(p.Phase, "waiting") {
			cancel()
		}
	}
	_, err = loadgen.Run(ctx, options)
	if !errors.Is(err, context.Canceled) || server.State().Requests[jute.OpGetData] > 0 {
		t.Errorf("Run = %v after %v; want no read before the start time", err, server.State().Requests)
	}
	wantNothingLeft(t, server)
}

func TestConnectStrings(t *testing.T) {
	for _, tt := range []struct{ in, want string }{
		{"a:1", "a:1 /"},
		{" a , b:2/x/y/ ", "a:2181,b:2 /x/y"},
		{"[::1],[::1]:5", "[::1]:2181,[::1]:5 /"},
		{"", ""}, {"a:1,", ""}, {"::1", ""}, {"a:port", ""}, {"a:70000", ""}, {"zk://a:1", ""}, {"a:1/x,b:1/x", ""},
	} {
		got := ""
		if dialer, chroot, err := (loadgen.Access{}).Dialer(tt.in); err == nil {
			got = strings.Join(dialer.Servers, ",") + " " + chroot
		}
		if got != tt.want {
			t.Errorf("%q gives %q; want %q", tt.in, got, tt.want)
		}
	}
}

func TestJSONTopLevel(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{})
	text, err := json.Marshal(loadtest.MustRun(t, loadtest.Quick(address)))
	var got struct {
		Ops, Errors *int
		Rate        float64            `json:"ops_per_sec"`
		Latency     map[string]float64 `json:"latency_us"`
		Seconds     float64
	}
	if err := errors.Join(err, json.Unmarshal(text, &got)); err != nil {
		t.Fatal(err)
	}
	l := got.Latency
	if *got.Ops != 100 || *got.Errors != 0 || math.Abs(got.Rate*got.Seconds-100) > 1e-6 ||
		l["p50"] <= 0 || l["p50"] > l["p99"] || l["p99"] > l["p999"] || l["p999"] > l["max"] {
		t.Errorf("JSON = %s", text)
	}
}
