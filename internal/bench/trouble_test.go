package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"rookery/internal/bench/fake"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// These tests state only lower bounds on waits, which a busy machine can only exceed.

// startMembers serves one tree on several addresses.
func startMembers(t *testing.T, count int) (members []*fake.Gate, connect string) {
	t.Helper()
	server := fake.New(fake.Options{})
	var addresses []string
	for range count {
		member := &fake.Gate{Listener: listen(t)}
		t.Cleanup(member.Kill)
		go server.Serve(member)
		members, addresses = append(members, member), append(addresses, member.Addr().String())
	}
	return members, strings.Join(addresses, ",")
}

// freezeAtStart freezes member once the sessions are open. It thaws at the first measured second, for the clean-up.
func freezeAtStart(options *Options, member *fake.Gate) {
	options.Progress = func(p Progress) {
		switch p.Phase {
		case "warming up":
			member.Freeze()
		case "measuring":
			member.Thaw()
		}
	}
}

// runWhile runs a load while the test's goroutine does something else.
func runWhile(ctx context.Context, t *testing.T, options Options, finalWait time.Duration, meanwhile func()) *Result {
	t.Helper()
	r, err := newRunner(options)
	if err != nil {
		t.Fatal(err)
	}
	r.finalWait = finalWait
	var result *Result
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = r.run(ctx)
	}()
	meanwhile()
	<-done
	if result == nil || (err != nil && ctx.Err() == nil) {
		t.Fatal(err)
	}
	return result
}

// runWithStall freezes the last member from the start until stall after it has first held something back, and then calls end.
func runWithStall(t *testing.T, options Options, members int, stall time.Duration, end func(*fake.Gate)) *Result {
	t.Helper()
	var gates []*fake.Gate
	gates, options.Servers = startMembers(t, members)
	member := gates[members-1]
	freezeAtStart(&options, member)
	return runWhile(t.Context(), t, options, time.Minute, func() {
		zktest.WaitFor(t, "the member to hold something back", member.Holding)
		time.Sleep(stall) // The fault itself.
		end(member)
	})
}

// runFrozen freezes the last member from the start until the run has given up.
func runFrozen(t *testing.T, options Options, members int, finalWait time.Duration) *Result {
	t.Helper()
	var gates []*fake.Gate
	gates, options.Servers = startMembers(t, members)
	freezeAtStart(&options, gates[members-1])
	return runWhile(t.Context(), t, options, finalWait, func() {})
}

func micros(d time.Duration) float64 { return float64(d.Microseconds()) }

func wantShown(t *testing.T, result any, texts ...string) {
	t.Helper()
	var report Report
	var page strings.Builder
	saved, err := json.Marshal(result)
	if err := errors.Join(err, report.Add(saved), report.WriteHTML(&page)); err != nil {
		t.Fatal(err)
	}
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(result), text) || !strings.Contains(page.String(), text) {
			t.Errorf("want %q in the report's page and in\n%v", text, result)
		}
	}
}

func TestFrozenMemberKeepsItsShareOfAnOpenLoop(t *testing.T) {
	const stall, duration = 600 * time.Millisecond, 300 * time.Millisecond
	options := Options{Duration: duration, Threads: 2, Workload: Workload{Sessions: 3, Rate: 2000, Znodes: 1}}
	result := runWithStall(t, options, 3, stall, (*fake.Gate).Thaw)
	if result.Latency.P99 < micros(stall-duration) || result.Ops != 600 || result.Failure() != nil {
		t.Errorf("want 600 reads, and the stall in p99; got %v and\n%v", result.Failure(), result)
	}
	for _, server := range result.PerServer {
		if server.Ops != 200 || server.Sessions != 1 {
			t.Errorf("want one session and 200 reads on each server, got\n%v", result)
		}
	}
	frozen := result.PerServer[2]
	if frozen.Latency.P50 < micros(stall-duration) || frozen.LongestStallMillis < millis(stall) {
		t.Errorf("want the stall in the last server's figures, got\n%v", result)
	}
	wantShown(t, result, frozen.Address+" left a session without an answer")
}

func TestFrozenMemberShowsInAClosedLoop(t *testing.T) {
	const stall = 600 * time.Millisecond
	result := runWithStall(t, Options{Duration: 900 * time.Millisecond, Workload: Workload{Sessions: 3, Znodes: 1}}, 3, stall, (*fake.Gate).Thaw)
	wantShown(t, result, result.PerServer[2].Address+" left a session without an answer")
}

func TestWhatIsNeverAnsweredCountsWithItsWait(t *testing.T) {
	const finalWait = 200 * time.Millisecond
	// The highest rate leaves a backlog that could not be counted one by one.
	for _, rate := range []float64{3000, maxRate} {
		options := Options{Duration: 100 * time.Millisecond, Threads: 2, Workload: Workload{Sessions: 5, Depth: 2, Rate: rate, Znodes: 1, Mix: weights{"get": 1, "set": 1}}}
		result := runFrozen(t, options, 1, finalWait)
		due := int64(rate / 10)
		// A generator that is itself held up may not send even the first ones.
		if result.Ops != 0 || result.Unanswered != due || result.Unsent+result.ErrorsByCode["Timeout"] != due {
			t.Errorf("want %d unanswered, each unsent or timed out; got\n%v", due, result)
		}
		for name, s := range map[string]Summary{"all": result.Summary, "get": result.PerOperation["get"], "set": result.PerOperation["set"], "second": result.PerSecond[0]} {
			if s.Latency.P50 < micros(finalWait) {
				t.Errorf("%s has a p50 below the final wait in\n%v", name, result)
			}
		}
		wantShown(t, result, "operations got no answer", "never sent")
		if result.Failure() == nil {
			t.Errorf("no failure in\n%v", result)
		}
	}
}

func TestUnfinishedScenarioCountsWithItsWait(t *testing.T) {
	const finalWait = 100 * time.Millisecond
	for _, tt := range scenarios {
		t.Run(tt.measured, func(t *testing.T) {
			tt.workload.Groups = 1
			result := runFrozen(t, Options{Duration: 500 * time.Millisecond, Workload: tt.workload}, 3, finalWait)
			if result.Unanswered == 0 || result.Latency.Max < micros(finalWait) || result.PerServer[2].Unanswered == 0 || result.Errors == 0 {
				t.Errorf("want unanswered operations on the last server, got\n%v", result)
			}
			wantError(t, result.Failure(), "still waiting")
		})
	}
}

func TestWaitOnALostConnectionCounts(t *testing.T) {
	const stall = 200 * time.Millisecond
	for _, workload := range []Workload{{}, {Scenario: Fanout}, {Scenario: Discovery}, {Scenario: Lock}} {
		workload.Sessions, workload.Znodes = 2, 1
		result := runWithStall(t, Options{Duration: 500 * time.Millisecond, Workload: workload}, 2, stall, (*fake.Gate).Kill)
		killed := result.PerServer[1]
		if result.Latency.Max < micros(stall) || killed.Sessions != 1 || result.PerServer[0].SessionsAtEnd != 2 || result.Failure() != nil {
			t.Errorf("want the wait in the latencies, and the session moved; got %v and\n%v", result.Failure(), result)
		}
		wantShown(t, result, "1 to 0", "Lost connections: 1")
	}
}

func TestInterruptedRunCountsWhatWasWaiting(t *testing.T) {
	const stall = 100 * time.Millisecond
	members, connect := startMembers(t, 1)
	options := Options{Servers: connect, Duration: time.Hour, Workload: Workload{Sessions: 1, Znodes: 1}}
	freezeAtStart(&options, members[0])
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := runWhile(ctx, t, options, 0, func() {
		zktest.WaitFor(t, "the first read", members[0].Holding)
		time.Sleep(stall) // The fault itself.
		cancel()
	})
	if result.Unanswered != 1 || result.Errors != 0 || result.Latency.P50 < micros(stall) {
		t.Errorf("want one unanswered read, and no error; got\n%v", result)
	}
}

// withRefusingServer returns a connect string whose second server closes every connection.
func withRefusingServer(t *testing.T) (connect, refusing string) {
	t.Helper()
	_, working := startFake(t, fake.Options{})
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conn.Close()
		}
	}()
	return working + "," + listener.Addr().String(), listener.Addr().String()
}

func TestServerThatTakesNoLoadFailsEveryCommand(t *testing.T) {
	connect, refusing := withRefusingServer(t)
	want := refusing + " took none of the load"
	options := quick(connect)
	result := mustRun(t, options)
	wantError(t, result.Failure(), want)
	wantShown(t, result, want+": the server closed the connection")
	if working, unused := result.PerServer[0], result.PerServer[1]; working.Sessions != 4 || working.Ops != 100 || unused.SessionsPlanned != 2 {
		t.Errorf("want all the load on the first server, got\n%v", result)
	}

	merged, err := Merge([]*Result{result})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, merged.Failure(), want)

	found, err := FindCapacity(t.Context(), CapacityOptions{Options: sessionSearch(connect), Vary: Sessions, Percentile: 99, Latency: time.Minute, To: 2})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, found.Failure(), want)
	wantShown(t, found, want)

	_, err = Compare(t.Context(), CompareOptions{
		Targets: []Target{{Name: "a", Servers: connect}}, Workloads: []Workload{options.Workload}, Repeats: 1, Duration: options.Duration,
	})
	wantError(t, err, want)
}

func TestServerWithNoSessionToTakeIsNoFailure(t *testing.T) {
	_, connect := startMembers(t, 2)
	options := quick(connect)
	options.Workload.Sessions = 1
	result := mustRun(t, options)
	wantShown(t, result, "took none of the load: there are fewer sessions than servers")
	if err := result.Failure(); err != nil {
		t.Error(err)
	}
}

func TestErrorsBeforeTheMeasurementAreReported(t *testing.T) {
	reads := 0
	_, address := startFake(t, fake.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData {
			reads++
			if reads <= 4 {
				return jute.AppendInt32(reply[:12], jute.Throttled)
			}
		}
		return reply
	}})
	options := quick(address)
	options.Workload.Watch = true
	wantShown(t, mustRun(t, options), "4 errors before the measurement")
}

func TestLostNotificationFailsAMix(t *testing.T) {
	_, address := startFake(t, fake.Options{Deaf: true})
	options := quick(address)
	options.Workload.Watch, options.Workload.Mix, options.Workload.Znodes = true, weights{"set": 1}, 1
	_, err := Run(t.Context(), options)
	wantError(t, err, "before the notification")
}

// The generator cannot keep this beat, so it skips rounds of its timetable to catch up.
func TestGeneratorThatFallsBehindSendsEachOperationOnItsOwnSession(t *testing.T) {
	_, connect := startMembers(t, 3)
	options := Options{Servers: connect, Duration: 300 * time.Microsecond, Threads: 2, Workload: Workload{Sessions: 150, Depth: 20, Rate: 1e7, Znodes: 1}}
	result := runWhile(t.Context(), t, options, time.Minute, func() {})
	for _, server := range result.PerServer {
		if server.Ops != 1000 || result.Unanswered != 0 {
			t.Errorf("want 1000 reads on each server, got\n%v", result)
		}
	}
}
