package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/bench/fake"
	"rookery/internal/bench/host"
	"rookery/internal/bench/poll"
	"rookery/jute"
)

type weights = map[string]float64

var everyOperation = weights{"get": 4, "set": 3, "exists": 1, "list": 1, "create": 2, "delete": 1, "sync": 1}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func startFake(t *testing.T, options fake.Options, paths ...string) (*fake.Server, string) {
	t.Helper()
	server, listener := fake.New(options, paths...), listen(t)
	go server.Serve(listener)
	return server, listener.Addr().String()
}

// quick is an open loop of 100 operations, so that it does the same work on a busy machine.
func quick(servers string) Options {
	return Options{Servers: servers, Duration: 100 * time.Millisecond, Workload: Workload{Sessions: 4, Depth: 32, Znodes: 20, Rate: 1000}}
}

func mustRun(t *testing.T, options Options) *Result {
	t.Helper()
	result, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v; want one with %q", err, text)
	}
}

func wantNothingLeft(t *testing.T, server *fake.Server, paths ...string) {
	t.Helper()
	if state := server.State(); !slices.Equal(state.Paths, append([]string{"/"}, paths...)) || state.Sessions != 0 {
		t.Errorf("left %d sessions and the znodes %q", state.Sessions, state.Paths)
	}
}

// runUntil runs a load until the server has answered count more requests of type op than had come before the measurement.
func runUntil(t *testing.T, options Options, server *fake.Server, op jute.Op, count int64) *Result {
	t.Helper()
	options.Duration = time.Minute
	r, err := newRunner(options)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r.atEdge = func() {
		goal := server.State().Requests[op] + count
		go func() {
			for ctx.Err() == nil && server.State().Requests[op] < goal {
				time.Sleep(time.Millisecond)
			}
			cancel()
		}()
	}
	result, err := r.run(ctx)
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
			server, address := startFake(t, fake.Options{})
			r, err := newRunner(Options{Servers: address, Duration: 200 * time.Millisecond, Threads: 2, Workload: Workload{
				Sessions: 5, Depth: 200, Rate: rate, Mix: everyOperation, Znodes: 25, Children: 10, ValueBytes: 8, MaxValueBytes: 3000, Keys: "zipf",
			}})
			if err != nil {
				t.Fatal(err)
			}
			r.newPoller = newPoller
			result, err := r.run(t.Context())
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			served := server.State().Requests
			for kind, op := range map[string]jute.Op{"get": jute.OpGetData, "set": jute.OpSetData, "exists": jute.OpExists, "sync": jute.OpSync} {
				if got := result.PerOperation[kind].Ops; got != served[op] {
					t.Errorf("%s at rate %v: counted %d of %s, the server %d", name, rate, got, kind, served[op])
				}
			}
			if rate > 0 && (result.Ops != 1000 || len(result.PerOperation) != len(everyOperation)) {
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
	server, address := startFake(t, fake.Options{})
	options := quick(address)
	options.Workload.Rate, options.Warmup = 100, time.Second
	// Only a stall as long as the whole warm-up could carry all its replies into the measurement.
	if result, served := mustRun(t, options), server.State().Requests[jute.OpGetData]; served != 110 || result.Ops < 10 || result.Ops == served {
		t.Errorf("counted %d of the %d reads served; want 110 served, and the first 100 left out", result.Ops, served)
	}
}

func TestEveryValueSizeIsChecked(t *testing.T) {
	for _, size := range [][2]int{{1, 1}, {3, 12}, {8, 8}, {300_000, 600_000}} {
		_, address := startFake(t, fake.Options{})
		options := quick(address)
		options.Workload = Workload{Sessions: 2, Depth: 16, Znodes: 3, Rate: 300, Mix: weights{"get": 1, "set": 1}, ValueBytes: size[0], MaxValueBytes: size[1]}
		if result := mustRun(t, options); result.Ops != 30 {
			t.Errorf("values of %v bytes: %d operations; want 30", size, result.Ops)
		}
	}
}

// A generator that waited for the frozen server before starting its clock would show one slow operation in 1,000.
func TestFreezeShowsInTheTail(t *testing.T) {
	const freeze, duration = 400 * time.Millisecond, time.Second
	reads := 0
	_, address := startFake(t, fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData {
			reads++
			if reads == 100 {
				time.Sleep(freeze)
			}
		}
		return reply
	}})
	result := mustRun(t, Options{Servers: address, Duration: duration, Workload: Workload{Sessions: 1, Znodes: 1, Rate: 1000}})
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
		mix        weights
		znodes     int
		tamper     func(reply []byte) []byte
	}{
		{"a changed byte", "not a value", jute.OpGetData, nil, 1, flip(value + 50)},
		{"another znode's value", "not a value", jute.OpGetData, nil, 20, replayFirst()},
		{"a stale value", "stale read", jute.OpGetData, weights{"get": 1, "set": 1}, 1, replayFirst()},
		{"a wrong xid", "xid", jute.OpGetData, nil, 1, flip(2)},
		{"a zxid from the past", "zxid went back", jute.OpGetData, nil, 1, func(r []byte) []byte { clear(r[4:12]); return r }},
		{"a wrong dataLength", "Stat", jute.OpGetData, nil, 1, flip(stat + 55)},
		{"an mzxid from the future", "Stat", jute.OpGetData, nil, 1, flip(stat + 10)},
		{"a short body", "cut short", jute.OpGetData, nil, 1, func(r []byte) []byte { return r[:len(r)-1] }},
		{"a short header", "a frame of 3 bytes", jute.OpGetData, nil, 1, func(r []byte) []byte { return r[:3] }},
		{"a write that changed nothing", "Stat", jute.OpSetData, weights{"set": 1}, 1, replayFirst()},
		{"a version that stands still", "contradicts", jute.OpSetData, weights{"set": 1}, 1, func(r []byte) []byte { r[header+35] = 1; return r }},
		{"an owner on a lasting znode", "Stat", jute.OpExists, weights{"exists": 1}, 1, flip(header + 51)},
		{"a sync of another path", "another path", jute.OpSync, weights{"sync": 1}, 1, flip(header + 6)},
		{"a child listed twice", "children listed", jute.OpGetChildren, weights{"list": 1}, 5, func(r []byte) []byte {
			if string(r[value+4:][:5]) == "00000" && r[header+3] == 5 && len(r) > value+20 {
				copy(r[value:], r[value+10:][:10])
			}
			return r
		}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			cleaning := false
			server, address := startFake(t, fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
				cleaning = cleaning || op == jute.OpDelete
				if op != tt.op || cleaning {
					return reply
				}
				return tt.tamper(reply)
			}})
			result, err := Run(t.Context(), Options{Servers: address, Duration: time.Minute, Workload: Workload{Sessions: 1, Znodes: tt.znodes, Mix: tt.mix}})
			if result != nil || !errors.Is(err, ErrWrongReply) {
				t.Fatalf("Run = %v, %v; want a wrong reply", result, err)
			}
			wantError(t, err, tt.want)
			if paths := server.State().Paths; len(paths) != 1 {
				t.Errorf("left %q", paths)
			}
		})
	}
}

func TestErrorsAreCountedByCode(t *testing.T) {
	reads := 0
	_, address := startFake(t, fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op != jute.OpGetData {
			return reply
		}
		reads++
		if reads%4 == 0 {
			return jute.AppendInt32(reply[:12], jute.Throttled)
		}
		return reply
	}})
	result := mustRun(t, quick(address))
	if result.Ops != 75 || result.Errors != 25 || result.ErrorsByCode["Throttled"] != 25 || result.PerOperation["get"].Errors != 25 {
		t.Errorf("want 75 successes and 25 throttled, got\n%v", result)
	}
}

var scenarios = []struct {
	workload Workload
	// Each round sends at most perRound requests of type op.
	op       jute.Op
	perRound int64
	measured string
}{
	{Workload{Sessions: 6, Depth: 4, Watch: true, Mix: everyOperation, Znodes: 3}, jute.OpSetData, 24, "set"},
	{Workload{Scenario: Fanout, Sessions: 9, Groups: 2, Znodes: 2}, jute.OpGetData, 9, "fanout"},
	{Workload{Scenario: Discovery, Sessions: 9, Groups: 2, Znodes: 5, Children: 3}, jute.OpGetChildren2, 9, "discover"},
	{Workload{Scenario: Lock, Sessions: 9, Groups: 2, Znodes: 1}, jute.OpDelete, 9, "lock"},
	{Workload{Scenario: Ramp, Sessions: 9, Znodes: 1}, jute.OpCloseSession, 9, "connect"},
	{Workload{Scenario: Storm, Sessions: 9, Znodes: 4}, jute.OpSetWatches, 9, "reconnect"},
}

func TestScenariosRunAndCleanUpWhenInterrupted(t *testing.T) {
	for _, tt := range scenarios {
		t.Run(tt.measured, func(t *testing.T) {
			server, address := startFake(t, fake.Options{})
			result := runUntil(t, Options{Servers: address, Workload: tt.workload}, server, tt.op, 20*tt.perRound)
			if result.PerOperation[tt.measured].Ops < 10 || result.Errors > 0 {
				t.Errorf("want at least 10 of %s and no errors, got\n%v", tt.measured, result)
			}
			if paths := server.State().Paths; len(paths) != 1 {
				t.Errorf("left %q", paths)
			}
		})
	}
}

func TestScenariosRideThroughLostConnections(t *testing.T) {
	for _, tt := range scenarios {
		t.Run(tt.measured, func(t *testing.T) {
			var seen int64
			server, address := startFake(t, fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
				if op == tt.op {
					seen++
					if seen%(3*tt.perRound+1) == 0 && seen < 20*tt.perRound {
						return nil
					}
				}
				return reply
			}})
			result := runUntil(t, Options{Servers: address, Workload: tt.workload}, server, tt.op, 60*tt.perRound)
			if result.PerOperation[tt.measured].Ops < 30 {
				t.Errorf("want at least 30 of %s, got\n%v", tt.measured, result)
			}
			// A ramp loses connections that it was closing anyway.
			if tt.workload.Scenario != Ramp && (result.Reconnects == 0 || result.ErrorsByCode["ConnectionLoss"] == 0 || result.LongestGapMillis == 0) {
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
	first, second := listen(t), listen(t)
	var server *fake.Server
	reads := 0
	server = fake.New(fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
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
	options := Options{Servers: first.Addr().String() + "," + second.Addr().String(), Workload: Workload{Sessions: 1, Znodes: 1}}
	result := runUntil(t, options, server, jute.OpGetData, 50)
	if result.Reconnects != 1 || result.Errors != 1 || result.LongestGapMillis < millis(outage) {
		t.Errorf("want one lost read and a gap of at least %v, got\n%v", outage, result)
	}
	wantNothingLeft(t, server)
}

func TestLostNotificationFailsTheRun(t *testing.T) {
	for _, scenario := range []Scenario{Fanout, Discovery} {
		_, address := startFake(t, fake.Options{Deaf: true})
		_, err := Run(t.Context(), Options{Servers: address, Duration: time.Minute, Workload: Workload{Scenario: scenario, Sessions: 3, Znodes: 1}})
		wantError(t, err, "before the notification")
	}
}

func TestLockGrantedOutOfTurnFailsTheRun(t *testing.T) {
	// Each contender is shown a queue that holds only itself, with an ever lower number.
	var own []byte
	number := 9
	_, address := startFake(t, fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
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
	_, err := Run(t.Context(), Options{Servers: address, Duration: time.Minute, Workload: Workload{Scenario: Lock, Sessions: 1, Znodes: 1}})
	wantError(t, err, "overtaken")
}

func TestCreateLimitBoundsTheTree(t *testing.T) {
	_, address := startFake(t, fake.Options{})
	options := quick(address)
	options.Workload.Sessions, options.Workload.Depth, options.Workload.Mix, options.Workload.CreateLimit = 1, 100, weights{"create": 1}, 40
	result := mustRun(t, options)
	if result.PerOperation["create"].Ops != 70 || result.PerOperation["delete"].Ops != 30 || !strings.Contains(result.String(), "create_limit") {
		t.Errorf("want 70 creates, 30 deletes and a warning, got\n%v", result)
	}
}

func TestChrootAndDigest(t *testing.T) {
	server, address := startFake(t, fake.Options{Digest: "app:secret"}, "/app", "/app/keep")
	options := quick(address + "/app/")
	_, err := Run(t.Context(), options)
	wantError(t, err, "NoAuth")

	options.Digest = "app:secret"
	var phases []string
	options.Progress = func(p Progress) { phases = append(phases, p.Phase) }
	text, err := json.Marshal(mustRun(t, options))
	if err != nil || bytes.Contains(text, []byte("secret")) {
		t.Errorf("the JSON must hold no password: %s, %v", text, err)
	}
	if !strings.Contains(phases[0], " /app/bench-") || !slices.Contains(phases, "measuring") {
		t.Errorf("phases = %q", phases)
	}

	options.Servers = address + "/missing"
	_, err = Run(t.Context(), options)
	wantError(t, err, "chroot does not exist")
	wantNothingLeft(t, server, "/app", "/app/keep")
}

func TestLimitsAreNamed(t *testing.T) {
	server, address := startFake(t, fake.Options{MaxConnections: 3})
	_, err := Run(t.Context(), quick(address))
	wantError(t, err, "with 3 of 4 sessions open")
	wantError(t, err, "maxClientCnxns=0")
	wantNothingLeft(t, server)

	options := quick(address)
	options.Workload.Sessions, options.Workload.Depth = min(host.DescriptorLimit(), maxSessions), 1
	_, err = newRunner(options)
	if host.DescriptorLimit() <= maxSessions {
		wantError(t, err, "ulimit -n")
	}
}

func TestStartTime(t *testing.T) {
	server, address := startFake(t, fake.Options{})
	options := quick(address)
	options.StartAt = time.Now()
	_, err := Run(t.Context(), options)
	wantError(t, err, "after the start time")

	options.StartAt = time.Now().Add(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	options.Progress = func(p Progress) {
		if strings.HasPrefix(p.Phase, "waiting") {
			cancel()
		}
	}
	_, err = Run(ctx, options)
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
		if dialer, chroot, err := (Access{}).dialer(tt.in); err == nil {
			got = strings.Join(dialer.Servers, ",") + " " + chroot
		}
		if got != tt.want {
			t.Errorf("%q gives %q; want %q", tt.in, got, tt.want)
		}
	}
}

func TestGeneratorLimitIsReported(t *testing.T) {
	for _, tt := range []struct {
		generator Generator
		want      bool
	}{{Generator{CPU: 0.89, LateSends: 10}, false}, {Generator{CPU: 0.91}, true}, {Generator{LateSends: 11}, true}} {
		result := Result{Summary: Summary{Ops: 1000}, Generator: tt.generator}
		result.judge()
		if result.Generator.Limited != tt.want || strings.Contains(result.String(), "was the limit") != tt.want {
			t.Errorf("%+v: limited = %v with warnings %q", tt.generator, result.Generator.Limited, result.Warnings)
		}
	}
}

func TestJSONTopLevel(t *testing.T) {
	_, address := startFake(t, fake.Options{})
	text, err := json.Marshal(mustRun(t, quick(address)))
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
