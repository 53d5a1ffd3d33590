package fleet

import (
	"testing"

	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/workloads"
)

func TestEachPopulationAndPathIsShared(t *testing.T) {
	whole, err := workloads.Load("registry")
	if err != nil {
		t.Fatal(err)
	}
	part, _, err := share(whole, 1, 2)
	if err != nil || part.Sessions != 750 || part.Populations[0].Rate != 10 || part.Paths["services"].Znodes != 250 || whole.Paths["services"].Znodes != 500 {
		t.Errorf("got %#v, %v", part, err)
	}
	_, _, err = share(loadtest.Parse(t, "{rate: 1, znodes: 10, watches: children}"), 0, 2)
	loadtest.WantError(t, err, "too few znodes")
}

func TestAnIdlePopulationCanBeShared(t *testing.T) {
	whole := workloads.Workload{Name: "app", Populations: []workloads.Workload{{Sessions: 4, Rate: 100}, {Sessions: 4, Rate: workloads.MinRate}}}
	w, _, err := share(whole.WithDefaults(), 0, 2)
	if err != nil {
		t.Fatal(err)
	}
	if busy, idle := w.Populations[0].Rate, w.Populations[1].Rate; busy != 50 || idle != workloads.MinRate {
		t.Errorf("the rates are %v and %v, want 50 and the lowest", busy, idle)
	}
}
