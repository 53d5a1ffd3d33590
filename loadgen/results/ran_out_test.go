package results_test

import (
	"testing"

	"rookery/loadgen/results"
)

func TestWhatRanOut(t *testing.T) {
	type figures = map[results.Figure]float64
	server := func(cores int, shared bool, f figures) results.ServerFigures {
		return results.ServerFigures{Cores: cores, SharedCores: shared, Samples: []results.Sample{{Mode: "leader", Figures: f}}}
	}
	for _, tt := range []struct {
		name, want string
		limited    bool
		servers    []results.ServerFigures
	}{
		{"no figures", "unknown", false, nil},
		{"a refusal outranks a busy generator", "memory", true, []results.ServerFigures{server(0, false, figures{results.MemoryFull: 1})}},
		{"Java at its last descriptor", "descriptors", false, []results.ServerFigures{server(0, false, figures{results.Descriptors: 1020, results.MaxDescriptors: 1024})}},
		{"a full core", "cpu", false, []results.ServerFigures{server(1, false, figures{results.CPUCores: 0.95, results.FsyncMillis: 9})}},
		{"cores that are full together", "cpu", true, []results.ServerFigures{server(2, true, figures{results.CPUCores: 0.9}), server(2, true, figures{results.CPUCores: 0.9})}},
		{"cores that are not known", "unknown", false, []results.ServerFigures{server(0, false, figures{results.CPUCores: 3})}},
		{"a late generator", "generator", true, []results.ServerFigures{server(4, false, figures{results.CPUCores: 1})}},
		{"two fsyncs take most of the target", "disk", false, []results.ServerFigures{server(4, false, figures{results.FsyncMillis: 4})}},
		{"a quick fsync", "unknown", false, []results.ServerFigures{server(4, false, figures{results.FsyncMillis: 1})}},
	} {
		run := results.Run{ServerFigures: tt.servers, Generator: results.Generator{Limited: tt.limited}}
		if got := run.RanOut(10); got.What != tt.want {
			t.Errorf("%s: got %+v; want %s", tt.name, *got, tt.want)
		}
	}
}
