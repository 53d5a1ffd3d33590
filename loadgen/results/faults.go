package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"rookery/loadgen/internal/format"
	"rookery/loadgen/workloads"
)

// Fault is what became of one of a workload's faults. Times count in seconds from the end of the warm-up.
type Fault struct {
	Do workloads.FaultKind `json:"do"`
	// Member is as the workload names it, and Server is the address that it turned out to have.
	Member string  `json:"member"`
	Server string  `json:"server"`
	At     float64 `json:"at"`
	Until  float64 `json:"until"`
	// Error says why the fault could not be made or undone.
	Error string `json:"error,omitempty"`

	// These count from the second of this fault to that of the next.
	Errors     int64 `json:"errors"`
	Reconnects int64 `json:"reconnects"`
	Expiries   int64 `json:"expiries"`
	// OutageMillis is the longest stretch in that time during which some session always lacked a connection or an answer.
	// RecoveryMillis runs from the fault to the end of that stretch. Both are 0 if no session noticed the fault.
	OutageMillis   float64 `json:"outage_ms"`
	RecoveryMillis float64 `json:"recovery_ms"`
	// Unrecovered says that the run gave up before that stretch had ended.
	Unrecovered bool `json:"unrecovered,omitempty"`
}

// String names the fault, as in "kill leader".
func (f Fault) String() string {
	member := f.Member
	if member != workloads.Leader && member != workloads.Follower {
		member = "server " + member
	}
	return strings.ReplaceAll(string(f.Do), "_", " ") + " " + member
}

// FaultTable has a row for each fault.
func (r *Run) FaultTable() format.Table {
	t := format.Table{Header: []string{"fault", "server", "at", "until", "errors", "reconnects", "expiries", "longest outage", "recovered after"}, Labels: 2}
	for _, f := range r.Faults {
		outage, recovery := format.Value(f.OutageMillis, format.UnitTime), format.Value(f.RecoveryMillis, format.UnitTime)
		switch {
		case f.Error != "":
			outage, recovery = "-", "-"
			t.Notes = append(t.Notes, fmt.Sprintf("The fault %q failed: %s.", f, f.Error))
		case f.Unrecovered:
			recovery = "never"
		case f.OutageMillis == 0:
			outage, recovery = "none", "-"
		}
		t.Rows = append(t.Rows, []string{f.String(), f.Server, fmt.Sprintf("%.1f s", f.At), fmt.Sprintf("%.1f s", f.Until),
			format.Count(f.Errors), format.Count(f.Reconnects), format.Count(f.Expiries), outage, recovery})
	}
	return t
}

// Verification is what the check after a run found.
type Verification struct {
	// Acknowledged counts the writes that each server's tree was checked for. Unanswered ones may or may not have happened.
	Acknowledged int64 `json:"acknowledged"`
	Unanswered   int64 `json:"unanswered"`
	// History counts the writes whose order was checked.
	History int `json:"history"`
	Servers int `json:"servers"`
	// Problems is empty if the check passed.
	Problems []string `json:"problems"`
}

// with adds up two checks, either of which may be nil.
func (v *Verification) with(other *Verification) *Verification {
	if v == nil || other == nil {
		return cmp.Or(v, other)
	}
	return &Verification{
		Acknowledged: v.Acknowledged + other.Acknowledged, Unanswered: v.Unanswered + other.Unanswered, History: v.History + other.History,
		Servers: max(v.Servers, other.Servers), Problems: slices.Concat(v.Problems, other.Problems),
	}
}

// Sentences gives each problem, or says what was checked.
func (v *Verification) Sentences() (sentences []string) {
	for _, problem := range v.Problems {
		sentences = append(sentences, "Verification FAILED: "+problem+".")
	}
	if len(sentences) > 0 {
		return sentences
	}
	return []string{fmt.Sprintf("Verified on %s: none of %s was lost or doubled, and a history of %s is linearizable.",
		format.CountOf(int64(v.Servers), "server"), format.CountOf(v.Acknowledged, "acknowledged write"), format.CountOf(int64(v.History), "write"))}
}
