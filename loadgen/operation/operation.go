// Package operation is the small language in which a workload says what one operation sends.
//
// An operation is a list of steps, each sent when the one before is answered. A step is a verb and
// the name of a path, as in "get config", or several of those in one request, as in "multi check epoch + set states".
package operation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Verb is what a request, or an entry of a multi, does.
type Verb uint8

// The verbs.
const (
	Get Verb = iota
	List
	Exists
	Sync
	// Churn closes the session and opens a new one.
	Churn
	Check
	Set
	// SetVersioned writes only if the znode still has the version that was last seen.
	SetVersioned
	// Delete removes the oldest znode that the session has created on the path.
	Delete
	Create
	CreateEphemeral
	CreateSequential
	CreateEphemeralSequential
	CreateContainer
	CreateTTL
)

var verbNames = []string{"get", "list", "exists", "sync", "churn", "check", "set", "set_versioned", "delete",
	"create", "create_ephemeral", "create_sequential", "create_ephemeral_sequential", "create_container", "create_ttl"}

func (v Verb) String() string { return verbNames[v] }

// Creates says whether v makes a znode.
func (v Verb) Creates() bool { return v >= Create }

// Sets says whether v replaces a value.
func (v Verb) Sets() bool { return v == Set || v == SetVersioned }

// Ephemeral says whether v makes a znode that ends with its session.
func (v Verb) Ephemeral() bool { return v == CreateEphemeral || v == CreateEphemeralSequential }

// Sequential says whether v makes a znode whose name the server completes.
func (v Verb) Sequential() bool { return v == CreateSequential || v == CreateEphemeralSequential }

// Entry is a verb on a path. An empty Path is the population's own.
type Entry struct {
	Verb Verb
	Path string
}

// Form says how a step's entries are sent.
type Form string

// The forms.
const (
	Alone     Form = ""
	Multi     Form = "multi"
	MultiRead Form = "multi_read"
)

// Step is one request.
type Step struct {
	Form    Form
	Entries []Entry
}

// Bounds on an operation.
const (
	MaxSteps   = 100
	MaxEntries = 1000
)

// Builtins are the operations that a mix can name without defining them.
var Builtins = map[string][]string{
	"get": {"get"}, "set": {"set"}, "exists": {"exists"}, "list": {"list"}, "create": {"create"}, "delete": {"delete"}, "sync": {"sync"},
	"create_ephemeral": {"create_ephemeral"}, "create_sequential": {"create_sequential"},
	"create_ephemeral_sequential": {"create_ephemeral_sequential"}, "create_container": {"create_container"}, "create_ttl": {"create_ttl"},
	"cas": {"get", "set_versioned"}, "multi": {"multi check + set"}, "multi_read": {"multi_read get + list"}, "churn": {"churn"},
}

// Parse reads the steps of an operation.
func Parse(texts []string) (steps []Step, err error) {
	if len(texts) == 0 || len(texts) > MaxSteps {
		return nil, fmt.Errorf("has %d steps; it must have from 1 to %d", len(texts), MaxSteps)
	}
	for i, text := range texts {
		step, err := parseStep(text)
		if err == nil && i > 0 && step.Entries[0].Verb == Churn {
			err = errors.New("churn can only be the first step")
		}
		if err != nil {
			return nil, fmt.Errorf("has the step %.80q: %w", text, err)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func parseStep(text string) (step Step, err error) {
	for i, part := range strings.Split(text, "+") {
		words := strings.Fields(part)
		if i == 0 && len(words) > 0 && (Form(words[0]) == Multi || Form(words[0]) == MultiRead) {
			step.Form, words = Form(words[0]), words[1:]
		}
		if len(words) == 0 || len(words) > 2 {
			return step, errors.New(`write a verb and perhaps a path, as in "get config" or "multi check epoch + set states"`)
		}
		index := slices.Index(verbNames, words[0])
		entry := Entry{Verb: Verb(index), Path: strings.Join(words[1:], "")}
		switch {
		case index < 0:
			return step, fmt.Errorf("%q is not a verb; use %s", words[0], strings.Join(verbNames, ", "))
		case i == MaxEntries:
			return step, fmt.Errorf("it has over %d entries", MaxEntries)
		case step.Form == Alone && (i > 0 || entry.Verb == Check):
			return step, errors.New("begin it with multi or multi_read")
		case step.Form == Multi && entry.Verb < Check, step.Form == MultiRead && entry.Verb > List:
			return step, fmt.Errorf("a %s cannot hold %v", step.Form, entry.Verb)
		case entry.Verb == Churn && entry.Path != "":
			return step, errors.New("churn takes no path")
		}
		step.Entries = append(step.Entries, entry)
	}
	return step, nil
}

// String returns the step as Parse reads it.
func (s Step) String() string {
	var entries []string
	for _, entry := range s.Entries {
		entries = append(entries, strings.TrimSpace(entry.Verb.String()+" "+entry.Path))
	}
	return strings.TrimSpace(string(s.Form) + " " + strings.Join(entries, " + "))
}

// WatchKind is a sort of watch that sessions keep.
type WatchKind string

// The kinds of watch. The first two fire once and are set again by a read.
const (
	DataWatch       WatchKind = "data"
	ChildrenWatch   WatchKind = "children"
	PersistentWatch WatchKind = "persistent"
	RecursiveWatch  WatchKind = "recursive"
)

// OnParents says whether the watch is on a parent, and not on one of its children.
func (k WatchKind) OnParents() bool { return k == ChildrenWatch || k == RecursiveWatch }

// OneShot says whether the watch ends when it fires.
func (k WatchKind) OneShot() bool { return k == DataWatch || k == ChildrenWatch }
