package bench

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"rookery/internal/bench/fake"
	"rookery/internal/bench/stats"
)

// steady makes up two seconds, each with count reads of one latency.
func steady(host string, count int, latency time.Duration) *Result {
	r := &Result{
		Start: time.UnixMilli(1_700_000_000_250), Seconds: 2, Machine: Machine{Host: host}, Generator: Generator{Count: 1},
		Settings: Settings{Workload: Workload{Name: "steady", Sessions: count}.withDefaults(), DurationSeconds: 2},
	}
	var total, second stats.Tally
	for range count {
		second.Record(stats.Get, latency)
	}
	second.Fail(stats.Get, "NoNode")
	for range 2 {
		total.Add(&second)
		r.PerSecond = append(r.PerSecond, summarize(stats.Total(second), 1))
	}
	r.setTotals(&total)
	return r
}

func near(got, want float64) bool { return math.Abs(got/want-1) < 0.002 }

func TestMergeAddsHistogramsAndNotPercentiles(t *testing.T) {
	merged, err := Merge([]*Result{steady("a", 980, time.Millisecond), steady("b", 20, time.Second)})
	if err != nil {
		t.Fatal(err)
	}
	for name, s := range map[string]Summary{"total": merged.Summary, "get": merged.PerOperation["get"], "last second": merged.PerSecond[1]} {
		if s.OpsPerSec != 1000 || !near(s.Latency.P50, 1e3) || !near(s.Latency.P99, 1e6) {
			t.Errorf("%s: %v", name, s)
		}
	}
	if merged.Ops != 2000 || merged.Errors != 4 || merged.ErrorsByCode["NoNode"] != 4 ||
		merged.Settings.Workload.Sessions != 1000 || merged.Generator.Count != 2 || merged.Machine.Host != "a, b" {
		t.Errorf("merged = %#v", merged)
	}
}

func TestMergeRefusesRunsThatDoNotAddUp(t *testing.T) {
	for want, change := range map[string]func(*Result){
		"is result 1 again": func(r *Result) { r.Machine.Host = "a" },
		"--start-at":        func(r *Result) { r.Start = r.Start.Add(time.Second) },
		"another duration":  func(r *Result) { r.Settings.DurationSeconds++ },
		"another workload":  func(r *Result) { r.Settings.Workload.ValueBytes++ },
		"on TLS":            func(r *Result) { r.Settings.TLS = true },
		"damaged":           func(r *Result) { r.Histogram = "AAAA" },
	} {
		other := steady("b", 5, time.Millisecond)
		change(other)
		_, err := Merge([]*Result{steady("a", 5, time.Millisecond), other})
		wantError(t, err, want)
	}
}

func TestIntervalLogReadsBack(t *testing.T) {
	result := steady("a", 7, time.Millisecond)
	var log bytes.Buffer
	if err := result.WriteIntervalLog(&log); err != nil {
		t.Fatal(err)
	}
	reader := hdrhistogram.NewHistogramLogReader(&log)
	for second := range int64(2) {
		h, err := reader.NextIntervalHistogram()
		if err != nil || h == nil {
			t.Fatalf("second %d: %v", second, err)
		}
		if start := result.Start.UnixMilli() + 1000*second; h.TotalCount() != 7 || !near(float64(h.Max()), 1e6) || h.StartTimeMs() != start || h.EndTimeMs() != start+1000 {
			t.Errorf("second %d: %d values up to %d, from %d to %d", second, h.TotalCount(), h.Max(), h.StartTimeMs(), h.EndTimeMs())
		}
	}
}

func TestReport(t *testing.T) {
	comparison, err := compareFakes(t, fake.Options{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var report Report
	for _, result := range []any{comparison, capacityOfFive(t, 6), steady("<script>", 500, time.Millisecond), steady("idle", 0, 0)} {
		text, err := json.Marshal(result)
		if err := errors.Join(err, report.Add(text)); err != nil {
			t.Fatal(err)
		}
	}
	var page strings.Builder
	if err := report.WriteHTML(&page); err != nil {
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
	if len(names) != 12 {
		t.Errorf("%d charts; want 12", len(names))
	}
	for _, name := range names {
		var svg bytes.Buffer
		var root struct{ XMLName xml.Name }
		if err := errors.Join(report.WriteChart(&svg, name[1]), xml.Unmarshal(svg.Bytes(), &root)); err != nil ||
			root.XMLName != (xml.Name{Space: "http://www.w3.org/2000/svg", Local: "svg"}) {
			t.Errorf("chart %s is %v, %v", name[1], root.XMLName, err)
		}
	}
	wantError(t, report.WriteChart(io.Discard, "pie"), "ratios, open-latency")
}

func TestReportRefusesOtherFiles(t *testing.T) {
	for text, want := range map[string]string{
		`ops: 1`: "not a result in JSON", `{"ops":1}`: "not written by bench", `{"per_second":3}`: "cannot unmarshal",
		`{"steps":[]}`: "missing", `{"steps":[{}]}`: "missing", `{"workloads":[{}],"targets":[{}]}`: "missing",
	} {
		wantError(t, new(Report).Add([]byte(text)), want)
	}
}
