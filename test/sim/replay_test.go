package sim

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

// seedVariable makes TestSeedRunsAloneAsAfterOthers run that one seed, and print its trace.
const seedVariable = "ROOKERY_SIM_SEED"

func describeRun(seed uint64) string {
	w := simulate(seed, nil)
	return fmt.Sprintf("seed %d has %d steps and trace %016x.", seed, w.steps, w.trace)
}

// A fresh process has empty pools and other hash seeds, so whatever depends on those shows here.
func TestSeedRunsAloneAsAfterOthers(t *testing.T) {
	var seed uint64
	if _, err := fmt.Sscan(os.Getenv(seedVariable), &seed); err == nil {
		fmt.Println(describeRun(seed))
		return
	}
	for seed := *firstSeed; seed < *firstSeed+max(2, *seeds/20); seed++ {
		afterOthers := describeRun(seed)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), fmt.Sprint(seedVariable, "=", seed))
		alone, err := child.CombinedOutput()
		if err != nil || !strings.Contains(string(alone), afterOthers) {
			t.Errorf("after others, %s Alone (error %v), %s", afterOthers, err, alone)
		}
	}
}

func TestRunLeavesNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	for seed := range uint64(4) {
		simulate(seed, nil)
	}
	if after := runtime.NumGoroutine(); after > before {
		stacks := make([]byte, 1<<20)
		t.Errorf("%d goroutines have become %d:\n%s", before, after, stacks[:runtime.Stack(stacks, true)])
	}
}
