package learn_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/learn"
)

func TestFileKeepsNoValueAndOnRequestNoName(t *testing.T) {
	t.Parallel()
	server, dataDir := loadtest.StartRookery(t)
	client := zktest.Connect(t, server)
	const parent, hot = "/Payroll: \u2028[x", "/Payroll: \u2028[x/alice"
	client.Create(parent, "", jute.Persistent)
	client.Create(hot, "s3cret", jute.Persistent)
	for i := range 50 {
		client.Create(fmt.Sprint(parent, "/n", i), "s3cret", jute.Persistent)
	}
	session, err := learn.Begin(t.Context(), server, loadgen.Access{})
	if err != nil {
		t.Fatal(err)
	}
	// A log's clock counts in milliseconds, and must move.
	for began, i := time.Now(), 0; i < 100 || time.Since(began) < 5*time.Millisecond; i++ {
		client.Set(hot, "s3cret")
		client.Set(fmt.Sprint(parent, "/n", i%50), "s3cret")
	}
	live, liveErr := session.End(t.Context())
	logged, err := learn.FromFiles(t.Context(), learn.Files{DataDir: dataDir})
	if liveErr != nil || err != nil {
		t.Fatal(liveErr, err)
	}
	for _, lesson := range []*learn.Lesson{live, logged} {
		named, namedErr := lesson.File(false)
		anonymous, err := lesson.File(true)
		if namedErr != nil || err != nil {
			t.Fatal(namedErr, err)
		}
		path := loadtest.Parse(t, string(named)).Paths["payroll-x"]
		if path.Znodes != 51 || path.ValueBytes > 6 || path.MaxValueBytes < 6 || path.ZipfExponent < 1 || !strings.Contains(string(named), "alice") {
			t.Errorf("want 51 znodes of 6 bytes, one of them hot; got\n%s", named)
		}
		loadtest.Parse(t, string(anonymous))
		if text := strings.ToLower(string(anonymous)); strings.Contains(string(named)+text, "s3cret") ||
			strings.Contains(text, "payroll") || strings.Contains(text, "alice") || strings.Contains(text, server) {
			t.Errorf("too much is kept in\n%s\n%s", named, anonymous)
		}
	}
}

func TestIdleServerGivesAWorkloadThatRuns(t *testing.T) {
	t.Parallel()
	server, _ := loadtest.StartRookery(t)
	_, err := learn.Begin(t.Context(), server+"/missing", loadgen.Access{})
	loadtest.WantError(t, err, `list "/missing": NoNode`)
	session, err := learn.Begin(t.Context(), server, loadgen.Access{})
	if err != nil {
		t.Fatal(err)
	}
	lesson, err := session.End(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	text, err := lesson.File(false)
	if err != nil || !strings.Contains(lesson.Summary(), "0 txns, 0 reads and 0 notifications") {
		t.Fatalf("%s: %v", lesson.Summary(), err)
	}
	loadtest.MustRun(t, loadgen.Options{Servers: server, Workload: loadtest.Parse(t, string(text)), Duration: time.Millisecond})
}
