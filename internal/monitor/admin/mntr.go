package admin

import (
	"encoding/json"
	"math"
	"strconv"

	"rookery/internal/monitor/figures"
)

// entry is a named value of an answer. Each is a string, or a number to JSON.
type entry struct {
	key, value string
	numeric    bool
}

func (e entry) forJSON() any {
	if e.numeric {
		return json.Number(e.value)
	}
	return e.value
}

// Each key always has one type, as in Java, since InfluxDB refuses a field that changes its type.
func whole(key string, value float64) entry {
	if math.IsNaN(value) {
		value = 0
	}
	// The largest int64 rounds up as a float, and would come back negative.
	return entry{key, strconv.FormatInt(int64(min(value, math.Nextafter(math.MaxInt64, 0))), 10), true}
}

func decimal(key string, value float64) entry {
	return entry{key, strconv.FormatFloat(value, 'f', 4, 64), true}
}

// monitorEntries flattens the figures into mntr's keys.
func (m *Monitor) monitorEntries() []entry {
	status, quorum := m.source.Status(), m.quorum()
	entries := []entry{{key: "version", value: version}, {key: "server_state", value: string(status.Mode)}}
	if quorum != nil {
		entries = append(entries, entry{key: "peer_state", value: quorum.State + " - " + quorum.Phase})
	}
	for _, f := range m.figures(&status, quorum) {
		if f.Label == figures.NamespaceLabel { // Java puts this label first.
			f.Name, f.Label = inKey(f.LabelValue)+"_"+f.Name, ""
		}
		switch {
		case f.Kind == figures.Summary:
			entries = appendSummary(entries, f)
		case f.Label != "":
			entries = append(entries, whole(f.Name+"_"+f.LabelValue, f.Value))
		case f.Name == "avg_latency":
			entries = append(entries, decimal(f.Name, f.Value))
		default:
			entries = append(entries, whole(f.Name, f.Value))
		}
	}
	return entries
}

func appendSummary(entries []entry, f figures.Figure) []entry {
	entries = append(entries, decimal("avg_"+f.Name, f.Value/float64(max(f.Count, 1))),
		whole("min_"+f.Name, f.Min), whole("max_"+f.Name, f.Max), whole("cnt_"+f.Name, float64(f.Count)), whole("sum_"+f.Name, f.Value))
	if q := f.Quantiles; q != nil {
		entries = append(entries,
			whole("p50_"+f.Name, q[0.5]), whole("p95_"+f.Name, q[0.95]), whole("p99_"+f.Name, q[0.99]), whole("p999_"+f.Name, q[0.999]))
	}
	return entries
}
