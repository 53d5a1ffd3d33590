package loadgen

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"rookery/loadgen/engine"
	"rookery/loadgen/operation"
	"rookery/loadgen/script"
	"rookery/loadgen/stats"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// plan is a workload as trees to build and populations for the engine.
//
// A workload with one population and no paths has its znodes right under the root. Otherwise a population's
// own are under ROOT/NAME.own, where no path can be, since a path is under ROOT/NAME and its name has no dot.
type plan struct {
	Options
	kinds       workloads.KindNames
	root        *script.Tree
	paths       map[string]*script.Tree
	trees       []plannedTree
	populations []engine.Population
	history     *script.History // Nil unless the run is verified.
}

type plannedTree struct {
	*script.Tree
	scratchDirs int
}

func newPlan(options Options, root string) *plan {
	w := options.Workload
	p := &plan{Options: options, kinds: w.OperationNames(), root: options.treeAt(root, script.Shape{}), paths: map[string]*script.Tree{}}
	for _, name := range slices.Sorted(maps.Keys(w.Paths)) {
		shape := w.Paths[name].Shape()
		shape.Shared = true
		p.paths[name] = p.addTree(root+"/"+name, shape, 0)
	}
	firstSession := 0
	for _, population := range w.All() {
		p.populations = append(p.populations, p.planPopulation(population, firstSession))
		firstSession += population.Sessions
	}
	if p.Verify {
		p.history = script.NewHistory(p.treeAt(root+"/verify.history", script.HistoryShape(p.Warmup+p.Duration)), w.Seed)
		p.trees = append(p.trees, plannedTree{Tree: p.history.Tree})
	}
	return p
}

func (p *plan) addTree(root string, shape script.Shape, scratchDirs int) *script.Tree {
	tree := p.treeAt(root, shape)
	p.trees = append(p.trees, plannedTree{tree, scratchDirs})
	return tree
}

// ownTree returns the tree of a population's steps and watches that name no path, or nil if it has none.
func (p *plan) ownTree(population workloads.Workload) *script.Tree {
	if !p.Workload.UsesOwnPath(population) {
		return p.paths[population.Path]
	}
	root, shape, scratchDirs := p.root.Root, population.OwnPath().Shape(), 0
	if len(p.Workload.Populations) > 0 {
		root += "/" + population.Name + ".own"
	} else if len(p.paths) > 0 {
		root += "/population.own"
	}
	shape.Shared = len(population.Watches) > 0
	for entry := range p.Workload.EntriesOf(population) {
		if entry.Verb.Creates() && entry.Path == "" && !shape.Shared {
			scratchDirs = population.Sessions
		}
	}
	if population.Scenario == workloads.Lock {
		scratchDirs = population.Groups
	}
	return p.addTree(root, shape, scratchDirs)
}

func (p *plan) planPopulation(w workloads.Workload, firstSession int) engine.Population {
	population := engine.Population{Sessions: w.Sessions, Depth: w.Depth, Rate: w.Rate, OneWorker: w.Scenario != workloads.Mix}
	for _, phase := range p.Workload.Phases {
		from, to := phase.Factors(w.Name)
		population.Phases = append(population.Phases, engine.Phase{Duration: time.Duration(phase.Duration), From: from, To: to})
	}
	if len(w.Watches) > 0 {
		population.Unasked = script.Unasked
	}
	switch tree := p.ownTree(w); w.Scenario {
	case workloads.Fanout:
		population.NewScript = script.Fanout(tree, w.Groups)
	case workloads.Discovery:
		population.NewScript = script.Discovery(tree, w.Groups)
	case workloads.Lock:
		population.NewScript = script.Lock(tree, w.Groups)
	case workloads.Ramp:
		population.NewScript = script.Ramp
	case workloads.Storm:
		population.NewScript = script.Storm(tree)
	case workloads.Mix:
		population.NewScript = script.Mix(tree, p.mixConfig(w, firstSession))
		for _, planned := range p.trees {
			if p.Verify && (planned.Tree == tree || planned.Shared) {
				planned.KeepLedger(planned.scratchDirs)
			}
		}
	}
	return population
}

func (p *plan) mixConfig(w workloads.Workload, firstSession int) script.MixConfig {
	config := script.MixConfig{
		Paths: p.paths, Sessions: w.Sessions, FirstSession: firstSession, Seed: p.Workload.Seed, Watch: w.Watch,
		CreateLimit: max(w.CreateLimit/w.Sessions, 1), TTL: time.Duration(cmp.Or(w.TTL, workloads.DefaultTTL)),
	}
	for _, name := range w.MixOrder() {
		if op := p.operation(name, w.Mix[name]); op.Kind < stats.Mixable {
			config.Weights[op.Kind] = op.Weight
		} else {
			config.Others = append(config.Others, op)
		}
	}
	for _, watch := range w.Watches {
		planned := script.Watch{Kind: watch.Kind, Path: watch.Path, Count: watch.Count}
		if watch.Then != "" {
			planned.Then = new(p.operation(watch.Then, 0))
		}
		config.Watches = append(config.Watches, planned)
	}
	return config
}

func (p *plan) operation(name string, weight float64) script.Operation {
	return script.Operation{Kind: p.kinds.Kind(name), Weight: weight, Steps: p.Workload.Steps(name), Builtin: operation.Builtins[name] != nil}
}

// build creates everything under the root, which exists.
func (p *plan) build(ctx context.Context, client *wire.Client) error {
	for _, tree := range p.trees {
		if tree.Root != p.root.Root {
			if err := tree.CreateRoot(ctx, client); err != nil {
				return err
			}
		}
		if err := tree.Fill(ctx, client, tree.scratchDirs); err != nil {
			return err
		}
	}
	return nil
}
