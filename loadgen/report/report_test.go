package report_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"rookery/internal/testing/fakeserver"
	"rookery/loadgen/capacity"
	"rookery/loadgen/compare"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/report"
	"rookery/loadgen/results"
)

func TestReport(t *testing.T) {
	targets, loads := loadtest.TwoTargets(t, fakeserver.Options{})
	comparison, err := compare.Run(t.Context(), compare.Options{Targets: targets, Workloads: loads, Repeats: 2, Duration: 150 * time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	found, err := capacity.Find(t.Context(), capacity.Options{Options: loadtest.FiveSessions(t), Vary: results.Sessions, Percentile: 99, Latency: time.Minute, To: 6})
	if err != nil {
		t.Fatal(err)
	}
	var gathered report.Report
	for _, result := range []any{comparison, found, loadtest.Steady("<script>", 500, time.Millisecond), loadtest.Steady("idle", 0, 0)} {
		text, err := json.Marshal(result)
		if err := errors.Join(err, gathered.Add(text)); err != nil {
			t.Fatal(err)
		}
	}
	var page strings.Builder
	if err := gathered.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"a against &lt;b&gt;", "Latency by percentile", "Throughput over time", "Latency against load", "Method", "5 sessions with p99"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if found := regexp.MustCompile(`<script|<b>|src=|href="[^d]|url\(|NaN|Inf\b`).FindString(page.String()); found != "" {
		t.Errorf("the page has %q", found)
	}
	names := regexp.MustCompile(`<figcaption>(.*?)<`).FindAllStringSubmatch(page.String(), -1)
	if len(names) != 14 {
		t.Errorf("%d charts; want 14", len(names))
	}
	for _, name := range names {
		var svg bytes.Buffer
		var root struct{ XMLName xml.Name }
		if err := errors.Join(gathered.WriteChart(&svg, name[1]), xml.Unmarshal(svg.Bytes(), &root)); err != nil ||
			root.XMLName != (xml.Name{Space: "http://www.w3.org/2000/svg", Local: "svg"}) {
			t.Errorf("chart %s is %v, %v", name[1], root.XMLName, err)
		}
	}
	loadtest.WantError(t, gathered.WriteChart(io.Discard, "pie"), "ratios, open-latency")
}

func TestReportRefusesOtherFiles(t *testing.T) {
	for text, want := range map[string]string{
		`ops: 1`: "not a result in JSON", `{"ops":1}`: "not written by bench", `{"per_second":3}`: "cannot unmarshal",
		`{"steps":[]}`: "missing", `{"steps":[{}]}`: "missing", `{"workloads":[{}],"targets":[{}]}`: "missing",
	} {
		loadtest.WantError(t, new(report.Report).Add([]byte(text)), want)
	}
}

// The file is from a generator that kept no figures for each server or for unanswered operations.
func TestEarlierResultOpens(t *testing.T) {
	text, err := os.ReadFile("testdata/earlier-run.json")
	if err != nil {
		t.Fatal(err)
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(text)
	var gathered report.Report
	if err := errors.Join(err, gathered.Add(text), gathered.Add(utf16), gathered.WriteHTML(io.Discard)); err != nil {
		t.Fatal(err)
	}
	merged, err := results.Merge(gathered.Runs[1:])
	if err != nil || merged.Ops != 100 || merged.Latency != gathered.Runs[0].Latency || merged.Failure() != nil {
		t.Errorf("got %v and\n%v", err, merged)
	}
}

func TestResultsOfTheReleaseBeforeOpen(t *testing.T) {
	var gathered report.Report
	for _, kind := range []string{"run", "capacity", "compare"} {
		text, err := os.ReadFile("testdata/0.2.0-" + kind + ".json")
		if err := errors.Join(err, gathered.Add(text)); err != nil {
			t.Fatal(kind, err)
		}
	}
	var page strings.Builder
	if err := gathered.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"75% get, 25% set, 2 x 1 in flight, 10 znodes, 100/s", "Capacity: at least 100 ops/s", "a against b", "small-history"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	// A generator of that release and one of this can share a load.
	old, present := gathered.Runs[0], *gathered.Runs[0]
	present.Machine.Host = "other"
	present.Settings.Workload = loadtest.Parse(t, "{name: small, sessions: 2, rate: 100, znodes: 10, mix: {get: 3, set: 1}}")
	if merged, err := results.Merge([]*results.Run{old, &present}); err != nil || merged.Ops != 200 || merged.Failure() != nil {
		t.Errorf("got %v and\n%v", err, merged)
	}
}
