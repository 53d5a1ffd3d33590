package results

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"rookery/loadgen/internal/format"
)

// Figure names something that a server says of itself.
type Figure string

// The figures. Rates and means are over the time since the sample before.
const (
	CPUCores       Figure = "cpu_cores"
	ResidentMiB    Figure = "rss_mib"
	FsyncMillis    Figure = "fsync_ms"
	FsyncsPerSec   Figure = "fsyncs_per_sec"
	RequestsPerSec Figure = "requests_per_sec"
	Outstanding    Figure = "outstanding_requests"
	Connections    Figure = "connections"
	Watches        Figure = "watches"
	Znodes         Figure = "znodes"
	Descriptors    Figure = "descriptors"
	MaxDescriptors Figure = "max_descriptors"
	MemoryFull     Figure = "memory_full"
	DiskSpaceShort Figure = "disk_space_short"
)

// ServerFigures is what one server said of itself during a run.
type ServerFigures struct {
	Address string `json:"address"`
	Version string `json:"version,omitempty"`
	// Cores is how many the server may use, if that is known. SharedCores says that the generator and the other servers use the same ones.
	Cores       int      `json:"cores,omitempty"`
	SharedCores bool     `json:"shared_cores,omitempty"`
	Samples     []Sample `json:"samples"`
	// LimitsReached counts how often each of the server's limits was reached, such as "descriptors".
	LimitsReached map[string]int64 `json:"limits_reached,omitempty"`
}

// Sample holds the figures that a server gave at one time. It has none if the server did not answer.
type Sample struct {
	// At counts in seconds from the end of the warm-up.
	At      float64            `json:"at"`
	Mode    string             `json:"mode,omitempty"`
	Figures map[Figure]float64 `json:"figures,omitempty"`
}

func (s ServerFigures) values(figure Figure) (values []float64) {
	for _, sample := range s.Samples {
		if value, ok := sample.Figures[figure]; ok {
			values = append(values, value)
		}
	}
	return values
}

// Mean returns the mean of a figure, if the server gave it.
func (s ServerFigures) Mean(figure Figure) (mean float64, ok bool) {
	values := s.values(figure)
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean, len(values) > 0
}

// Peak returns the highest value of a figure, if the server gave it.
func (s ServerFigures) Peak(figure Figure) (peak float64, ok bool) {
	values := s.values(figure)
	return slices.Max(append(values, 0)), len(values) > 0
}

// roles lists the modes that the server had, in order.
func (s ServerFigures) roles() string {
	var modes []string
	for _, sample := range s.Samples {
		if sample.Mode != "" {
			modes = append(modes, sample.Mode)
		}
	}
	modes = slices.Compact(modes)
	if len(modes) > 3 {
		modes = []string{modes[0], "...", modes[len(modes)-1]}
	}
	return strings.Join(modes, ", ")
}

// FigureTable has a row for each server that said anything of itself, and the columns that any of them filled.
func (r *Run) FigureTable() format.Table {
	servers := slices.DeleteFunc(slices.Clone(r.ServerFigures), func(s ServerFigures) bool { return s.roles() == "" })
	t := format.Table{Header: []string{"server's own", "role"}, Labels: 2}
	for _, s := range servers {
		t.Rows = append(t.Rows, []string{s.Address, s.roles()})
		for _, limit := range slices.Sorted(maps.Keys(s.LimitsReached)) {
			t.Notes = append(t.Notes, fmt.Sprintf("%s reached its limit %q %s.", s.Address, limit, format.CountOf(s.LimitsReached[limit], "time")))
		}
	}
	for _, column := range []struct {
		header, unit string
		figure       Figure
		over         func(ServerFigures, Figure) (float64, bool)
	}{
		{"requests/s", "", RequestsPerSec, ServerFigures.Mean}, {"CPU", " cores", CPUCores, ServerFigures.Mean},
		{"mean fsync", " ms", FsyncMillis, ServerFigures.Mean}, {"most queued", "", Outstanding, ServerFigures.Peak},
		{"most memory", " MiB", ResidentMiB, ServerFigures.Peak}, {"most watches", "", Watches, ServerFigures.Peak},
	} {
		if !slices.ContainsFunc(servers, func(s ServerFigures) bool { return len(s.values(column.figure)) > 0 }) {
			continue
		}
		t.Header = append(t.Header, column.header)
		for i, s := range servers {
			cell := "-"
			if value, ok := column.over(s, column.figure); ok {
				cell = format.Number(value) + column.unit
			}
			t.Rows[i] = append(t.Rows[i], cell)
		}
	}
	return t
}
