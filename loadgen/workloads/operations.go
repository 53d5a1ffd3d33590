package workloads

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"rookery/loadgen/operation"
	"rookery/loadgen/stats"
)

// DefaultTTL is the life of a znode that create_ttl makes.
const DefaultTTL = Duration(time.Minute)

// Watch is a kind of watch that each session of a population keeps.
type Watch struct {
	Kind operation.WatchKind `json:"kind" yaml:"kind"`
	// Path defaults to the population's.
	Path string `json:"path,omitempty" yaml:"path,omitempty"`
	// Count is how many znodes or parents each session watches: 1. The sessions take them in turn.
	Count int `json:"count" yaml:"count,omitempty"`
	// Then, if set, is an operation that follows each notification.
	Then string `json:"then,omitempty" yaml:"then,omitempty"`
}

func (w Watch) String() string {
	text := fmt.Sprintf("%d %s watch", w.Count, w.Kind)
	if w.Count > 1 {
		text += "es"
	}
	text += " each"
	if w.Path != "" {
		text += " on " + w.Path
	}
	return text
}

func fixedKind(name string) (stats.Kind, bool) {
	for kind := range stats.FirstNamed {
		if kind.String() == name {
			return kind, true
		}
	}
	return 0, false
}

// MixOrder returns the operations that a population's mix can choose: those with kinds of their own first.
func (w Workload) MixOrder() (names []string) {
	for kind := range stats.Mixable {
		names = append(names, kind.String())
	}
	for _, name := range slices.Sorted(maps.Keys(w.Mix)) {
		if !slices.Contains(names[:stats.Mixable], name) {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return !(w.Mix[name] > 0) })
}

// used returns the operations of a population's mix and of its watches.
func (w Workload) used() []string {
	names := w.MixOrder()
	for _, watch := range w.Watches {
		if watch.Then != "" {
			names = append(names, watch.Then)
		}
	}
	return names
}

func (w Workload) usesBuiltins() bool {
	return slices.ContainsFunc(w.used(), func(name string) bool { return operation.Builtins[name] != nil })
}

// KindNames names the kinds from stats.FirstNamed on.
type KindNames []string

// OperationNames returns the operations that the populations use, other than those with kinds of their own.
func (w Workload) OperationNames() (names KindNames) {
	for _, p := range w.All() {
		for _, name := range p.used() {
			if _, fixed := fixedKind(name); !fixed {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Kind returns the kind of an operation that is used.
func (n KindNames) Kind(name string) stats.Kind {
	if kind, fixed := fixedKind(name); fixed {
		return kind
	}
	return stats.FirstNamed + stats.Kind(slices.Index(n, name))
}

// Name undoes Kind.
func (n KindNames) Name(kind stats.Kind) string {
	if i := int(kind) - int(stats.FirstNamed); i >= 0 && i < len(n) {
		return n[i]
	}
	return kind.String()
}

func (w Workload) hasOperation(name string) bool {
	return operation.Builtins[name] != nil || w.Operations[name] != nil
}

func (w Workload) unknownOperation(key string) error {
	names := slices.Concat(slices.Sorted(maps.Keys(w.Operations)), slices.Sorted(maps.Keys(operation.Builtins)))
	return badSetting(key, "is not an operation; use %s", strings.Join(names, ", "))
}

// Steps returns the steps of an operation of a valid workload.
func (w Workload) Steps(name string) []operation.Step {
	texts := operation.Builtins[name]
	if texts == nil {
		texts = w.Operations[name]
	}
	steps, _ := operation.Parse(texts) // validateOperations reports the error.
	return steps
}

// EntriesOf yields everything that the operations of population p do on a path.
func (w Workload) EntriesOf(p Workload) iter.Seq[operation.Entry] {
	return func(yield func(operation.Entry) bool) {
		for _, name := range p.used() {
			for _, step := range w.Steps(name) {
				for _, entry := range step.Entries {
					if entry.Verb != operation.Churn && !yield(entry) {
						return
					}
				}
			}
		}
	}
}

func (w Workload) validateOperations() error {
	for _, name := range slices.Sorted(maps.Keys(w.Operations)) {
		key := "operations." + name
		steps, err := operation.Parse(w.Operations[name])
		switch _, fixed := fixedKind(name); {
		case !plainName.MatchString(name):
			return badSetting(key, "is the name of an operation, which "+plainNameRule)
		case fixed || name == "all" || operation.Builtins[name] != nil:
			return badSetting(key, "has a meaning already; give the operation another name")
		case err != nil:
			return badSetting(key, "%v", err)
		}
		for _, step := range steps {
			for _, entry := range step.Entries {
				if _, known := w.Paths[entry.Path]; !known && entry.Path != "" {
					return w.unknownPath(key, entry.Path)
				}
			}
		}
	}
	return nil
}

// validateSteps checks what depends on both a population and the operations that it uses.
func (w Workload) validateSteps(p Workload) error {
	largest := 0
	for _, name := range p.used() {
		for _, step := range w.Steps(name) {
			size, sets := 0, map[string]int{}
			for _, entry := range step.Entries {
				path, _ := w.pathOf(p, entry.Path)
				size += path.MaxValueBytes
				if named := cmp.Or(entry.Path, p.Path); entry.Verb.Sets() {
					sets[named]++
					if sets[named] > path.Znodes {
						return badSetting("mix."+name, "sets more znodes in one multi than its path has")
					}
				}
			}
			largest = max(largest, size)
		}
	}
	if inFlight := int64(p.Sessions) * int64(p.Depth); inFlight > MaxInFlight || inFlight*int64(largest) > maxInFlightBytes {
		return badSetting("depth", "times sessions puts %d values of up to %d bytes in flight; the limits are %d values and 4 GiB",
			inFlight, largest, MaxInFlight)
	}
	return nil
}

func (w Workload) validateWatches(p Workload) error {
	if len(p.Watches) > maxWatchKinds {
		return badSetting("watches", "has %d entries; the limit is %d", len(p.Watches), maxWatchKinds)
	}
	for i, watch := range p.Watches {
		if err := w.validateWatch(p, watch, p.Watches[:i]); err != nil {
			return within("watches", i, fmt.Sprint("watch ", i+1), err)
		}
	}
	return nil
}

func (w Workload) validateWatch(p Workload, watch Watch, earlier []Watch) error {
	path, known := w.pathOf(p, watch.Path)
	switch kinds := []operation.WatchKind{operation.DataWatch, operation.ChildrenWatch, operation.PersistentWatch, operation.RecursiveWatch}; {
	case !slices.Contains(kinds, watch.Kind):
		return badSetting("kind", "is %q; use data, children, persistent or recursive", watch.Kind)
	case !known:
		return w.unknownPath("path", watch.Path)
	case watch.Then != "" && !w.hasOperation(watch.Then):
		return w.unknownOperation("then")
	case watch.Then != "" && w.Steps(watch.Then)[0].Entries[0].Verb == operation.Churn:
		return badSetting("then", "cannot be an operation that ends the session")
	case slices.ContainsFunc(earlier, func(other Watch) bool {
		return cmp.Or(other.Path, p.Path) == cmp.Or(watch.Path, p.Path) && (other.Kind == operation.ChildrenWatch) == (watch.Kind == operation.ChildrenWatch)
	}):
		return badSetting("kind", "would give the same notifications as an earlier watch on that path; move it to another population")
	}
	targets := path.Znodes
	if watch.Kind.OnParents() {
		targets = path.Parents()
	}
	return checkLimits(limit{"count", watch.Count, 1, min(targets, maxWatches/p.Sessions)})
}
