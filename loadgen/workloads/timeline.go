package workloads

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Duration is a time.Duration that files and results write as text, such as "1m30s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ReplaceAll(string(text), " ", ""))
	*d = Duration(parsed)
	return err
}

// longestRun bounds the phases together, and the time of a fault.
const longestRun = Duration(365 * 24 * time.Hour)

// Phase is a stretch of the measurement. It multiplies the rate of each open loop.
type Phase struct {
	Name string `json:"name" yaml:"name,omitempty"`
	// Duration is whole seconds, since that is how results are kept.
	Duration Duration `json:"duration" yaml:"duration"`
	// The factor moves evenly from From, which defaults to Load, to Load, which defaults to 1.
	From *float64 `json:"from,omitempty" yaml:"from,omitempty"`
	Load *float64 `json:"load,omitempty" yaml:"load,omitempty"`
	// Populations, if set, are the only ones whose rate is multiplied.
	Populations []string `json:"populations,omitempty" yaml:"populations,omitempty"`
	Targets     Targets  `json:"targets,omitempty" yaml:"targets,omitempty"`
}

// Factors returns what the rate of a population is multiplied by, as the phase begins and as it ends.
func (p Phase) Factors(population string) (from, to float64) {
	from, to = 1, 1
	if len(p.Populations) > 0 && !slices.Contains(p.Populations, population) {
		return from, to
	}
	if p.Load != nil {
		from, to = *p.Load, *p.Load
	}
	if p.From != nil {
		from = *p.From
	}
	return from, to
}

// Length returns the time that the phases take, or 0 if there are none.
func (w Workload) Length() (length time.Duration) {
	for _, phase := range w.Phases {
		length += time.Duration(phase.Duration)
	}
	return length
}

func (w Workload) validatePhases() error {
	var length Duration
	for i, phase := range w.Phases {
		length += min(phase.Duration, longestRun+1)
		if err := w.validatePhase(phase, w.Phases[:i], length); err != nil {
			return within("phases", i, phase.Name, err)
		}
	}
	return nil
}

func (w Workload) validatePhase(phase Phase, earlier []Phase, end Duration) error {
	const highest = 1000
	switch {
	case !plainName.MatchString(phase.Name):
		return badSetting("name", plainNameRule)
	case slices.ContainsFunc(earlier, func(other Phase) bool { return other.Name == phase.Name }):
		return badSetting("name", "is that of an earlier phase")
	case phase.Duration <= 0 || phase.Duration%Duration(time.Second) != 0 || end > longestRun:
		return badSetting("duration", "is %v; it must be whole seconds, above 0, and end within a year", phase.Duration)
	}
	for i, factor := range []*float64{phase.From, phase.Load} {
		switch key := []string{"from", "load"}[i]; {
		case factor == nil:
		case !(*factor >= 0 && *factor <= highest) || *factor*w.Rate > MaxRate:
			return badSetting(key, "is %v; it multiplies the rate, and must be from 0 to %d", *factor, highest)
		case *factor != 1 && w.Rate == 0:
			return badSetting(key, "multiplies the rate, and there is none")
		}
	}
	for _, name := range phase.Populations {
		if !slices.ContainsFunc(w.Populations, func(p Workload) bool { return p.Name == name && p.Rate > 0 }) {
			return badSetting("populations", "names %q, which is not a population with a rate", name)
		}
	}
	return phase.Targets.validate(false)
}

// FaultKind is what happens to a member.
type FaultKind string

// The faults.
const (
	// Kill is kill -9.
	Kill FaultKind = "kill"
	// Freeze stops the process where it is, with its connections open.
	Freeze FaultKind = "freeze"
	// Restart asks the server to stop, waits until it has, and starts it again.
	Restart FaultKind = "restart"
	// CutOff lets nothing pass between the member and its peers. Its clients still reach it.
	CutOff FaultKind = "cut_off"
)

// The members that a fault can name by role.
const (
	Leader   = "leader"
	Follower = "follower"
)

// Fault is something that happens to a server during the measurement.
type Fault struct {
	// At counts from the end of the warm-up.
	At Duration  `json:"at" yaml:"at"`
	Do FaultKind `json:"do" yaml:"do"`
	// Member is Leader, Follower, or a server's place in the connect string, counted from 1.
	Member string `json:"member" yaml:"member"`
	// For is how long it lasts. Zero is until the end of the run, or no time at all for a Restart.
	For Duration `json:"for,omitempty" yaml:"for,omitempty"`
}

func (w Workload) validateFaults() error {
	for i, fault := range w.Faults {
		var err error
		switch number, _ := strconv.Atoi(fault.Member); {
		case !slices.Contains([]FaultKind{Kill, Freeze, Restart, CutOff}, fault.Do):
			err = badSetting("do", "is %q; use kill, freeze, restart or cut_off", fault.Do)
		case fault.Member != Leader && fault.Member != Follower && number < 1:
			err = badSetting("member", "is %q; use leader, follower, or a server's number, counted from 1", fault.Member)
		case fault.At < 0 || fault.At > longestRun || (i > 0 && fault.At < w.Faults[i-1].At):
			err = badSetting("at", "is %v; list the faults in order, from 0s to a year", fault.At)
		case fault.For < 0 || fault.For > longestRun:
			err = badSetting("for", "is %v; it must be from 0s to a year", fault.For)
		}
		if err != nil {
			return within("faults", i, fmt.Sprint("fault ", i+1), err)
		}
	}
	return nil
}
