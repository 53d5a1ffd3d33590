// Package metrics shows a server's figures in Prometheus's text format.
//
// It writes that format itself. Prometheus's client library adds 2.4 MB to the
// executable and half of that to every server's resident memory, scraped or not.
package metrics

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"rookery/internal/monitor/figures"
)

// Handler serves the figures of each source. Nothing is kept between scrapes.
func Handler(sources ...func() []figures.Figure) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var text bytes.Buffer
		for _, source := range sources {
			write(&text, source())
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = text.WriteTo(w) // Nobody is left to tell of a failure.
	})
}

// write needs the figures of one name to be together.
func write(w io.Writer, list []figures.Figure) {
	for i, f := range list {
		if i == 0 || list[i-1].Name != f.Name {
			fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", f.Name, f.Help, typeOf(f))
		}
		labels := ""
		if f.Label != "" {
			labels = fmt.Sprintf(`{%s="%s"}`, f.Label, labelEscaper.Replace(f.LabelValue))
		}
		switch f.Kind {
		case figures.Summary:
			for _, q := range slices.Sorted(maps.Keys(f.Quantiles)) {
				fmt.Fprintf(w, "%s{quantile=%q} %s\n", f.Name, number(q), number(f.Quantiles[q]))
			}
		case figures.Histogram:
			for _, bucket := range f.Buckets {
				fmt.Fprintf(w, "%s_bucket{le=%q} %d\n", f.Name, number(bucket.Bound), bucket.Count)
			}
		default:
			fmt.Fprintf(w, "%s%s %s\n", f.Name, labels, number(f.Value))
			continue
		}
		fmt.Fprintf(w, "%s_sum%s %s\n%[1]s_count%[2]s %[4]d\n", f.Name, labels, number(f.Value), f.Count)
	}
}

// labelEscaper has the only three escapes that Prometheus reads. Go's own quoting has more.
var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// typeOf leaves untyped those of Java's names that Prometheus's conventions do not allow for their kind.
func typeOf(f figures.Figure) string {
	switch {
	case f.Kind == figures.Summary:
		return "summary"
	case f.Kind == figures.Histogram:
		return "histogram"
	case f.Kind == figures.Counter && strings.HasSuffix(f.Name, "_total"):
		return "counter"
	case f.Kind == figures.Gauge && !strings.HasSuffix(f.Name, "_count"):
		return "gauge"
	}
	return "untyped"
}
