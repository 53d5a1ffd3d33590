package script

import (
	"cmp"
	"time"

	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
	"rookery/loadgen/stats"
)

// MixConfig describes a random mix of operations, and the watches that its sessions keep.
type MixConfig struct {
	// Weights are those of the single requests that have kinds of their own, and Others are all other operations.
	Weights [stats.Mixable]float64
	Others  []Operation
	// Paths are the trees that steps and watches name. The empty name is the mix's own tree.
	Paths   map[string]*Tree
	Watches []Watch
	// Sessions is the size of the population. FirstSession counts those of earlier populations, which may create on the same paths.
	Sessions, FirstSession int
	Seed                   uint64
	// Watch makes each session keep a data watch on one key, which its next get sets again.
	Watch bool
	// CreateLimit is how many created znodes a session keeps on a path. Past it, a create becomes a delete.
	CreateLimit int
	TTL         time.Duration
}

// Operation is something that a mix can choose, or do after a notification.
type Operation struct {
	Kind   stats.Kind
	Weight float64
	Steps  []operation.Step
	// Builtin lets a create that becomes a delete count as one, and the reverse.
	Builtin bool
}

// Watch is Count watches for each session. The sessions take the path's keys or parents in turn.
type Watch struct {
	Kind  operation.WatchKind
	Path  string
	Count int
	// Then, if set, follows each notification.
	Then *Operation
}

var plainVerbs = [stats.Mixable]operation.Verb{
	stats.Get: operation.Get, stats.Set: operation.Set, stats.Exists: operation.Exists, stats.List: operation.List,
	stats.Create: operation.Create, stats.Delete: operation.Delete, stats.Sync: operation.Sync,
}

func plain(kind stats.Kind, weight float64) Operation {
	return Operation{Kind: kind, Weight: weight, Builtin: true, Steps: []operation.Step{{Entries: []operation.Entry{{Verb: plainVerbs[kind]}}}}}
}

// Mix returns the maker of each worker's script. Creates on a tree that is not Shared need a scratch directory
// for each session. Every Mix on a tree must be made before the load is opened. own is nil if nothing uses it.
func Mix(own *Tree, config MixConfig) func(*engine.Worker) engine.Script {
	var operations []Operation
	for kind, weight := range config.Weights {
		if weight > 0 {
			operations = append(operations, plain(stats.Kind(kind), weight))
		}
	}
	operations = append(operations, config.Others...)
	treeOf := func(name string) *Tree {
		if name == "" {
			return own
		}
		return config.Paths[name]
	}
	for _, watch := range config.Watches {
		treeOf(watch.Path).logChanges(watch.Kind, config.Sessions*watch.Count)
	}
	return func(w *engine.Worker) engine.Script {
		m := &mix{worker: w, config: config, treeOf: treeOf, sessions: make([]mixSession, len(w.Sessions))}
		m.random.Seed(config.Seed, uint64(config.FirstSession)<<32|uint64(w.Index))
		m.planMix(operations)
		m.planWatches()
		return m
	}
}

// thresholds shares the 32-bit numbers out by weight: choice i takes those
// below its threshold that no earlier choice took.
func thresholds(weights []float64) []uint64 {
	var total, sum float64
	for _, weight := range weights {
		total += weight
	}
	limits := make([]uint64, len(weights))
	for i, weight := range weights {
		sum += weight
		limits[i] = uint64(sum / total * (1 << 32))
	}
	return limits
}

// place is a tree as one worker knows it.
type place struct {
	checker
	own []ownZnodes // By slot. It is nil if the mix neither creates nor deletes here.
}

// planned is an Operation that is ready to send.
type planned struct {
	kind  stats.Kind
	first uint16 // Of mix.steps.
	// lead is the largest tree that it uses. One key is drawn there, and its entries
	// take the key that lies as far through their own trees. It is nil for a churn alone.
	lead *Tree
	// direct says that the whole operation is a get or a set, of which no log, ledger or watch needs to know.
	direct bool
	// instead takes the place of a lone delete with nothing to delete, and of a lone create at the limit.
	instead *planned
}

// step is a request of an operation. The next one follows it in mix.steps.
type step struct {
	// entry is the first of entries, kept here because most steps have no other.
	entry
	form    operation.Form
	entries []entry
	last    bool
	// reread says that the operation does not read a version before it relies on it, so it must do so after a conflict.
	reread bool
	// sets is set, in place of all the rest, on the step that sets a watch.
	sets *watchPlan
}

type entry struct {
	verb  operation.Verb
	place *place
	lead  *Tree
	// offset keeps the entries of one multi on different keys.
	offset uint32
}

func (e *entry) key(drawn uint32) uint32 {
	if e.place.tree == e.lead && e.offset == 0 {
		return drawn
	}
	return (rescale(drawn, e.lead, e.place.tree) + e.offset) % uint32(e.place.tree.Znodes)
}

func rescale(key uint32, from, to *Tree) uint32 {
	return uint32(uint64(key) * uint64(to.Znodes) / uint64(from.Znodes))
}

func (m *mix) placeOf(name string) *place {
	tree := m.treeOf(name)
	for _, p := range m.places {
		if p.tree == tree {
			return p
		}
	}
	tree.rankKeys()
	m.places = append(m.places, &place{checker: newChecker(tree)})
	return m.places[len(m.places)-1]
}

func (m *mix) planMix(operations []Operation) {
	var weights []float64
	var create, remove *planned
	for _, op := range operations {
		p := m.plan(op)
		m.operations, weights = append(m.operations, p), append(weights, op.Weight)
		if !m.config.Watch && (op.Kind == stats.Get || op.Kind == stats.Set && !p.lead.changes.kept && p.lead.ledger == nil) {
			p.direct, m.own = true, m.steps[p.first].place
		}
		switch verb := op.Steps[0].Entries[0].Verb; {
		case op.Builtin && verb.Creates():
			p.instead = m.plan(plain(stats.Delete, 0))
			create = cmp.Or(create, p)
		case op.Builtin && verb == operation.Delete:
			remove = p
		}
	}
	if remove != nil {
		remove.instead = create
	}
	m.thresholds = thresholds(weights)
}

func (m *mix) plan(op Operation) *planned {
	p := &planned{kind: op.Kind, first: uint16(len(m.steps))}
	for _, s := range op.Steps {
		for _, e := range s.Entries {
			if tree := m.treeOf(e.Path); e.Verb != operation.Churn && (p.lead == nil || tree.Znodes > p.lead.Znodes) {
				p.lead = tree
			}
		}
	}
	hasRead := false
	for i, s := range op.Steps {
		next := step{form: s.Form, last: i == len(op.Steps)-1, reread: !hasRead}
		repeats := map[*place]uint32{}
		for _, e := range s.Entries {
			planned := entry{verb: e.Verb, lead: p.lead}
			if e.Verb != operation.Churn {
				planned.place = m.placeOf(e.Path)
			}
			if e.Verb == operation.Get || e.Verb.Sets() {
				planned.offset = repeats[planned.place]
				repeats[planned.place]++
			}
			if e.Verb >= operation.Delete && planned.place.own == nil {
				planned.place.own = make([]ownZnodes, len(m.sessions))
			}
			hasRead = hasRead || e.Verb == operation.Get
			next.entries = append(next.entries, planned)
		}
		next.entry = next.entries[0]
		m.steps = append(m.steps, next)
	}
	return p
}
