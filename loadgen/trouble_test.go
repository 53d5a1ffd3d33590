package loadgen_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/capacity"
	"rookery/loadgen/compare"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/results"
	"rookery/loadgen/workloads"
)

// These tests state only lower bounds on waits, which a busy machine can only exceed.

// startMembers serves one tree on several addresses.
func startMembers(t *testing.T, count int) (members []*fakeserver.Gate, connect string) {
	t.Helper()
	server := fakeserver.New(fakeserver.Options{})
	var addresses []string
	for range count {
		member := &fakeserver.Gate{Listener: loadtest.Listen(t)}
		t.Cleanup(member.Kill)
		go server.Serve(member)
		members, addresses = append(members, member), append(addresses, member.Addr().String())
	}
	return members, strings.Join(addresses, ",")
}

// freezeAtStart freezes member once the sessions are open. It thaws at the first measured second, for the clean-up.
func freezeAtStart(options *loadgen.Options, member *fakeserver.Gate) {
	options.Progress = func(p loadgen.Progress) {
		switch p.Phase {
		case "warming up":
			member.Freeze()
		case "measuring":
			member.Thaw()
		}
	}
}

// runWhile runs a load while the test's goroutine does something else.
func runWhile(ctx context.Context, t *testing.T, options loadgen.Options, finalWait time.Duration, meanwhile func()) *results.Run {
	t.Helper()
	options.FinalWait = finalWait
	var err error
	var result *results.Run
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = loadgen.Run(ctx, options)
	}()
	meanwhile()
	<-done
	if result == nil || (err != nil && ctx.Err() == nil) {
		t.Fatal(err)
	}
	return result
}

// runWithStall freezes the last member from the start until stall after it has first held something back, and then calls end.
func runWithStall(t *testing.T, options loadgen.Options, members int, stall time.Duration, end func(*fakeserver.Gate)) *results.Run {
	t.Helper()
	var gates []*fakeserver.Gate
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
func runFrozen(t *testing.T, options loadgen.Options, members int, finalWait time.Duration) *results.Run {
	t.Helper()
	var gates []*fakeserver.Gate
	gates, options.Servers = startMembers(t, members)
	freezeAtStart(&options, gates[members-1])
	return runWhile(t.Context(), t, options, finalWait, func() {})
}

func micros(d time.Duration) float64 { return float64(d.Microseconds()) }

func TestFrozenMemberKeepsItsShareOfAnOpenLoop(t *testing.T) {
	const stall, duration = 600 * time.Millisecond, 300 * time.Millisecond
	options := loadgen.Options{Duration: duration, Threads: 2, Workload: workloads.Workload{Sessions: 3, Rate: 2000, Znodes: 1}}
	result := runWithStall(t, options, 3, stall, (*fakeserver.Gate).Thaw)
	if result.Latency.P99 < micros(stall-duration) || result.Ops != 600 || result.Failure() != nil {
		t.Errorf("want 600 reads, and the stall in p99; got %v and\n%v", result.Failure(), result)
	}
	for _, server := range result.PerServer {
		if server.Ops != 200 || server.Sessions != 1 {
			t.Errorf("want one session and 200 reads on each server, got\n%v", result)
		}
	}
	frozen := result.PerServer[2]
	if frozen.Latency.P50 < micros(stall-duration) || frozen.LongestStallMillis < results.Millis(stall) {
		t.Errorf("want the stall in the last server's figures, got\n%v", result)
	}
	loadtest.WantShown(t, result, frozen.Address+" left a session without an answer")
}

func TestFrozenMemberShowsInAClosedLoop(t *testing.T) {
	const stall = 600 * time.Millisecond
	result := runWithStall(t, loadgen.Options{Duration: 900 * time.Millisecond, Workload: workloads.Workload{Sessions: 3, Znodes: 1}}, 3, stall, (*fakeserver.Gate).Thaw)
	loadtest.WantShown(t, result, result.PerServer[2].Address+" left a session without an answer")
}

func TestWhatIsNeverAnsweredCountsWithItsWait(t *testing.T) {
	const finalWait = 200 * time.Millisecond
	// The highest rate leaves a backlog that could not be counted one by one.
	for _, rate := range []float64{3000, workloads.MaxRate} {
		options := loadgen.Options{Duration: 100 * time.Millisecond, Threads: 2, Workload: workloads.Workload{Sessions: 5, Depth: 2, Rate: rate, Znodes: 1, Mix: loadtest.Weights{"get": 1, "set": 1}}}
		result := runFrozen(t, options, 1, finalWait)
		due := int64(rate / 10)
		// A generator that is itself held up may not send even the first ones.
		if result.Ops != 0 || result.Unanswered != due || result.Unsent+result.ErrorsByCode["Timeout"] != due {
			t.Errorf("want %d unanswered, each unsent or timed out; got\n%v", due, result)
		}
		for name, s := range map[string]results.Summary{"all": result.Summary, "get": result.PerOperation["get"], "set": result.PerOperation["set"], "second": result.PerSecond[0]} {
			if s.Latency.P50 < micros(finalWait) {
				t.Errorf("%s has a p50 below the final wait in\n%v", name, result)
			}
		}
		loadtest.WantShown(t, result, "operations got no answer", "never sent")
		if result.Failure() == nil {
			t.Errorf("no failure in\n%v", result)
		}
	}
}

func TestUnfinishedScenarioCountsWithItsWait(t *testing.T) {
	const finalWait = 100 * time.Millisecond
	for _, tt := range loadtest.Scenarios {
		t.Run(tt.Measured, func(t *testing.T) {
			tt.Workload.Groups = 1
			result := runFrozen(t, loadgen.Options{Duration: 500 * time.Millisecond, Workload: tt.Workload}, 3, finalWait)
			if result.Unanswered == 0 || result.Latency.Max < micros(finalWait) || result.PerServer[2].Unanswered == 0 || result.Errors == 0 {
				t.Errorf("want unanswered operations on the last server, got\n%v", result)
			}
			loadtest.WantError(t, result.Failure(), "still waiting")
		})
	}
}

func TestWaitOnALostConnectionCounts(t *testing.T) {
	const stall = 200 * time.Millisecond
	for _, workload := range []workloads.Workload{{}, {Scenario: workloads.Fanout}, {Scenario: workloads.Discovery}, {Scenario: workloads.Lock}} {
		workload.Sessions, workload.Znodes = 2, 1
		result := runWithStall(t, loadgen.Options{Duration: 500 * time.Millisecond, Workload: workload}, 2, stall, (*fakeserver.Gate).Kill)
		killed := result.PerServer[1]
		if result.Latency.Max < micros(stall) || killed.Sessions != 1 || result.PerServer[0].SessionsAtEnd != 2 || result.Failure() != nil {
			t.Errorf("want the wait in the latencies, and the session moved; got %v and\n%v", result.Failure(), result)
		}
		loadtest.WantShown(t, result, "1 to 0", "Lost connections: 1")
	}
}

func TestInterruptedRunCountsWhatWasWaiting(t *testing.T) {
	const stall = 100 * time.Millisecond
	members, connect := startMembers(t, 1)
	options := loadgen.Options{Servers: connect, Duration: time.Hour, Workload: workloads.Workload{Sessions: 1, Znodes: 1}}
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
	_, working := loadtest.StartFake(t, fakeserver.Options{})
	listener := loadtest.Listen(t)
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
	options := loadtest.Quick(connect)
	result := loadtest.MustRun(t, options)
	loadtest.WantError(t, result.Failure(), want)
	loadtest.WantShown(t, result, want+": the server closed the connection")
	if working, unused := result.PerServer[0], result.PerServer[1]; working.Sessions != 4 || working.Ops != 100 || unused.SessionsPlanned != 2 {
		t.Errorf("want all the load on the first server, got\n%v", result)
	}

	merged, err := results.Merge([]*results.Run{result})
	if err != nil {
		t.Fatal(err)
	}
	loadtest.WantError(t, merged.Failure(), want)

	found, err := capacity.Find(t.Context(), capacity.Options{Options: loadtest.SessionSearch(connect), Vary: results.Sessions, Percentile: 99, Latency: time.Minute, To: 2})
	if err != nil {
		t.Fatal(err)
	}
	loadtest.WantError(t, found.Failure(), want)
	loadtest.WantShown(t, found, want)

	_, err = compare.Run(t.Context(), compare.Options{
		Targets: []results.Target{{Name: "a", Servers: connect}}, Workloads: []workloads.Workload{options.Workload}, Repeats: 1, Duration: options.Duration,
	})
	loadtest.WantError(t, err, want)
}

func TestServerWithNoSessionToTakeIsNoFailure(t *testing.T) {
	_, connect := startMembers(t, 2)
	options := loadtest.Quick(connect)
	options.Workload.Sessions = 1
	result := loadtest.MustRun(t, options)
	loadtest.WantShown(t, result, "took none of the load: there are fewer sessions than servers")
	if err := result.Failure(); err != nil {
		t.Error(err)
	}
}

func TestErrorsBeforeTheMeasurementAreReported(t *testing.T) {
	reads := 0
	_, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op == jute.OpGetData {
			reads++
			if reads <= 4 {
				return jute.AppendInt32(reply[:12], jute.Throttled)
			}
		}
		return reply
	}})
	options := loadtest.Quick(address)
	options.Workload.Watch = true
	loadtest.WantShown(t, loadtest.MustRun(t, options), "4 errors before the measurement")
}

func TestLostNotificationFailsAMix(t *testing.T) {
	_, address := loadtest.StartFake(t, fakeserver.Options{Deaf: true})
	options := loadtest.Quick(address)
	options.Workload.Watch, options.Workload.Mix, options.Workload.Znodes = true, loadtest.Weights{"set": 1}, 1
	_, err := loadgen.Run(t.Context(), options)
	loadtest.WantError(t, err, "before the notification")
}

// The generator cannot keep this beat, so it skips rounds of its timetable to catch up.
func TestGeneratorThatFallsBehindSendsEachOperationOnItsOwnSession(t *testing.T) {
	_, connect := startMembers(t, 3)
	options := loadgen.Options{Servers: connect, Duration: 300 * time.Microsecond, Threads: 2, Workload: workloads.Workload{Sessions: 150, Depth: 20, Rate: 1e7, Znodes: 1}}
	result := runWhile(t.Context(), t, options, time.Minute, func() {})
	for _, server := range result.PerServer {
		if server.Ops != 1000 || result.Unanswered != 0 {
			t.Errorf("want 1000 reads on each server, got\n%v", result)
		}
	}
}
