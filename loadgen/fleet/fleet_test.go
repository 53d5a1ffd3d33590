package fleet

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

const secret = "0123456789abcdef0123456789abcdef"

// TestMain makes the test binary a generator when a test starts it as one.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != "generate" {
		os.Exit(m.Run())
	}
	if err := Work(context.Background(), os.Stdin, os.Stdout, Local{}); err != nil {
		panic(err)
	}
}

func mustParse(t *testing.T, text string) *Token {
	t.Helper()
	token, err := ParseToken([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

var testToken = sync.OnceValue(func() *Token {
	token, _ := ParseToken([]byte(secret)) // TestATokenIsReadAsItIsSaved sees to errors.
	return token
})

func startAgent(t *testing.T) (address string) {
	t.Helper()
	listener, done := loadtest.Listen(t), make(chan error)
	go func() {
		done <- (&Agent{Token: testToken(), Log: slog.New(slog.DiscardHandler)}).Serve(t.Context(), listener)
	}()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func reach(t *testing.T, token *Token, addresses ...string) []Generator {
	t.Helper()
	generators, err := Agents(addresses, token)
	if err != nil {
		t.Fatal(err)
	}
	return generators
}

func wantNoRoots(t *testing.T, server string) {
	t.Helper()
	client, err := wire.NewClient(t.Context(), &wire.Dialer{Servers: []string{server}, SessionTimeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if left, err := client.Children(t.Context(), "/"); err != nil || len(left) > 0 {
		t.Errorf("%q is left behind, %v", left, err)
	}
}

func TestProcessesAndAgentsShareOneRun(t *testing.T) {
	t.Parallel()
	_, server := loadtest.StartFake(t, fakeserver.Options{})
	generators := append(Processes([]string{os.Args[0], "generate"}, 2), reach(t, testToken(), startAgent(t))...)
	options := loadtest.Quick(server)
	for range 2 { // An agent is free again as soon as its result is in.
		result, err := Run(t.Context(), generators, options)
		if err != nil {
			t.Fatal(err)
		}
		if result.Ops != 100 || result.Generator.Count != 3 || result.PerServer[0].Sessions != 4 || !reflect.DeepEqual(result.Settings.Workload, options.Workload.WithDefaults()) {
			t.Errorf("want the whole workload, once; got\n%v", result)
		}
	}
	wantNoRoots(t, server)
}

func TestOneGeneratorsFailureStopsTheOthers(t *testing.T) {
	t.Parallel()
	_, server := loadtest.StartFake(t, fakeserver.Options{})
	agent := startAgent(t)
	_, err := Run(t.Context(), reach(t, testToken(), agent, agent), loadtest.Quick(server))
	if want := "agent " + agent + ": the agent is busy with another run"; err == nil || err.Error() != want {
		t.Errorf("got %v; want only %q", err, want)
	}
	wantNoRoots(t, server)
}

func TestAnInterruptedRunKeepsItsFiguresAndCleansUp(t *testing.T) {
	t.Parallel()
	_, server := loadtest.StartFake(t, fakeserver.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	options := loadtest.Quick(server)
	options.Duration = time.Hour
	options.Progress = func(p loadgen.Progress) {
		if p.Second == 1 {
			cancel()
		}
	}
	result, err := Run(ctx, reach(t, testToken(), startAgent(t), startAgent(t)), options)
	if !errors.Is(err, context.Canceled) || result == nil || !result.Interrupted || result.Generator.Count != 2 {
		t.Errorf("got %v and\n%v", err, result)
	}
	wantNoRoots(t, server)
}

func TestBothEndsMustHoldTheToken(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	_, server := loadtest.StartFake(t, fakeserver.Options{Tamper: func(_ jute.Op, reply []byte) []byte {
		requests.Add(1)
		return reply
	}})
	agent, other := startAgent(t), mustParse(t, strings.ToUpper(secret))
	_, err := Run(t.Context(), reach(t, other, agent), loadtest.Quick(server))
	loadtest.WantError(t, err, "does not hold this token")
	// This coordinator accepts the agent, so it is the agent that must refuse.
	_, err = Run(t.Context(), reach(t, &Token{agent: testToken().agent, coordinator: other.coordinator}, agent), loadtest.Quick(server))
	if err == nil || requests.Load() > 0 {
		t.Errorf("got %v, and the server had %d requests", err, requests.Load())
	}
}

func TestATokenIsReadAsItIsSaved(t *testing.T) {
	t.Parallel()
	if got := mustParse(t, "\ufeff "+secret+"\r\n"); !reflect.DeepEqual(got, testToken()) {
		t.Error("a byte order mark or a line end has changed the token")
	}
	_, err := ParseToken([]byte(secret[1:]))
	loadtest.WantError(t, err, "at least 32")
}

func TestAGeneratorRefusesAJobThatItCannotDoAsAsked(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		`{"job": {"tls_cert": "client.pem"}}`: "unknown field",
		`{"job": {"tls": true}}`:              "--tls flags",
		`{"start": true}`:                     "not a job",
	} {
		var reports bytes.Buffer
		if err := Work(t.Context(), bytes.NewReader(jute.AppendString(nil, text)), &reports, Local{}); err != nil || !strings.Contains(reports.String(), want) {
			t.Errorf("%s: got %v and %q; want %q", text, err, reports.String(), want)
		}
	}
}

func TestAShapeIsSharedInProportion(t *testing.T) {
	t.Parallel()
	const count = 4
	for _, shape := range workloads.Shapes() {
		whole, rate := shape.Workload(shape.Size), 0.0
		if shape.Name == "kafka" { // Every broker watches one znode.
			_, _, err := share(whole, 0, count)
			loadtest.WantError(t, err, "changes has too few znodes")
			continue
		}
		for i := range count {
			part, warnings, err := share(whole, i, count)
			if err != nil {
				t.Fatalf("%s: %v", shape.Name, err)
			}
			rate += part.Rate
			// Its one publisher is needed in every tree, and its settings keep their watchers.
			if shape.Name == "config-push" && (part.Sessions != 251 || part.Paths["settings"].Znodes != 25 || len(warnings) != 1) {
				t.Errorf("got %v with %+v and %q", part, part.Paths, warnings)
			}
		}
		if math.Abs(rate-whole.Rate) > 1e-6 || !reflect.DeepEqual(whole, shape.Workload(shape.Size)) {
			t.Errorf("the shares of %s add up to %v/s, or have changed the whole", shape.Name, rate)
		}
	}
}

func TestEveryBuiltInWorkloadCanBeShared(t *testing.T) {
	t.Parallel()
	for _, w := range workloads.Builtins() {
		count, sessions, rate := min(7, w.Sessions), 0, 0.0
		for i := range count {
			part, _, err := share(w, i, count)
			if err != nil {
				t.Errorf("%s: %v", w.Name, err)
			}
			sessions, rate = sessions+part.Sessions, rate+part.Rate
		}
		if sessions != w.Sessions || math.Abs(rate-w.Rate) > 1e-6 {
			t.Errorf("the shares of %s add up to %d sessions and %v/s", w.Name, sessions, rate)
		}
	}
}
