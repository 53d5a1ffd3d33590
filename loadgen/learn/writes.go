package learn

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"rookery/loadgen/operation"
)

// maxMultis is how many kinds of multi are kept whole. The rarer ones count as single changes, which bundle joins up again.
const maxMultis = 20

// write is an operation of the workload, and how often it was seen.
type write struct {
	steps []operation.Step
	count float64
}

func lone(entries ...operation.Entry) (steps []operation.Step) {
	for _, entry := range entries {
		steps = append(steps, operation.Step{Entries: []operation.Entry{entry}})
	}
	return steps
}

func (m *model) entry(c change) operation.Entry {
	p, verb := m.pathOf[c.class], c.verb
	switch ephemeral := p.createsEphemeral || p.ephemerals > p.leaves/2; {
	case verb == operation.Create && ephemeral:
		verb = operation.CreateEphemeral
	case verb == operation.CreateSequential && ephemeral:
		verb = operation.CreateEphemeralSequential
	}
	return operation.Entry{Verb: verb, Path: p.name}
}

// planWrites returns operations that make as many txns, and as many of each change on each path, as were seen.
func (m *model) planWrites() (writes, churns []write) {
	singles := map[operation.Entry]float64{}
	keys := slices.Sorted(maps.Keys(m.o.kinds))
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(m.o.kinds[b].count, m.o.kinds[a].count) })
	for _, key := range keys {
		kind := m.o.kinds[key]
		step := operation.Step{Form: operation.Multi}
		for _, c := range kind.changes {
			step.Entries = append(step.Entries, m.entry(c))
			m.pathOf[c.class].plan(c.verb, kind.count)
		}
		if len(step.Entries) > 1 && len(writes) < maxMultis {
			writes = append(writes, write{[]operation.Step{step}, kind.count})
			continue
		}
		for _, entry := range step.Entries {
			if entry.Verb != operation.Check {
				singles[entry] += kind.count
			}
		}
	}
	order := slices.SortedFunc(maps.Keys(singles), func(a, b operation.Entry) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(b.Verb, a.Verb))
	})
	churns = m.planChurn(singles, order)
	plain := pairUp(singles, order)
	// Each churn is two txns, and one more for a create.
	switch missing := m.o.txns - requests(writes) - requests(plain) - requests(churns) - total(churns); {
	case missing < 0:
		plain = bundle(plain, -missing)
	case missing > m.o.txns/100:
		// These changed nothing that could be seen: they were refused, set an ACL, or were out of sight.
		plain = append(plain, write{[]operation.Step{{Form: operation.Multi, Entries: []operation.Entry{{Verb: operation.Check, Path: m.paths[0].name}}}}, missing})
	}
	return append(writes, plain...), churns
}

func (p *learnedPath) plan(verb operation.Verb, count float64) {
	switch {
	case verb.Sets():
		p.plannedSets += count
	case verb.Creates():
		p.plannedCreates += count
	case verb == operation.Delete:
		p.plannedDeletes += count
	}
}

func total(writes []write) (count float64) {
	for _, w := range writes {
		count += w.count
	}
	return count
}

func requests(writes []write) (count float64) {
	for _, w := range writes {
		count += w.count * float64(len(w.steps))
	}
	return count
}

// planChurn takes it that new sessions made the ephemerals, as far as their numbers go, and that their ends deleted them.
func (m *model) planChurn(singles map[operation.Entry]float64, order []operation.Entry) (churns []write) {
	churn, opened := operation.Entry{Verb: operation.Churn}, m.o.opened
	for _, entry := range order {
		if count := min(singles[entry], opened); entry.Verb == operation.CreateEphemeral && count > 0 {
			remove := operation.Entry{Verb: operation.Delete, Path: entry.Path}
			churns = append(churns, write{lone(churn, entry), count})
			// The workload deletes every one of them in the end, even if the servers were seen while the ephemerals grew in number.
			p := m.paths[slices.IndexFunc(m.paths, func(p *learnedPath) bool { return p.name == entry.Path })]
			p.plannedDeletes += max(count-singles[remove], 0)
			opened, singles[entry], singles[remove] = opened-count, singles[entry]-count, max(singles[remove]-count, 0)
		}
	}
	if opened > 0 {
		churns = append(churns, write{lone(churn), opened})
	}
	return churns
}

// pairUp follows a create with a delete where it can, since a session can delete only what it has created. In order, creates come first.
func pairUp(singles map[operation.Entry]float64, order []operation.Entry) (writes []write) {
	paired := map[string]float64{}
	for _, entry := range order {
		remove := operation.Entry{Verb: operation.Delete, Path: entry.Path}
		if count := min(singles[entry], singles[remove]); entry.Verb.Creates() && count > 0 {
			writes = append(writes, write{lone(entry, remove), count})
			singles[entry], singles[remove], paired[entry.Path] = singles[entry]-count, singles[remove]-count, paired[entry.Path]+count
		}
		// A few without a partner have theirs just outside the time that was seen.
		if singles[entry] > paired[entry.Path]/100 {
			writes = append(writes, write{lone(entry), singles[entry]})
		}
	}
	return writes
}

// bundle puts a part of every write into multis of one size, so that the same changes take that many txns fewer.
func bundle(writes []write, fewer float64) (bundled []write) {
	all := requests(writes)
	if fewer < all/100 || all == 0 {
		return writes
	}
	size := min(max(math.Ceil(all/max(all-fewer, 1)), 2), maxMultiSize)
	share := min(fewer/all/(1-1/size), 1)
	for _, w := range writes {
		multi := write{count: w.count * share / size}
		for _, step := range w.steps {
			multi.steps = append(multi.steps, operation.Step{Form: operation.Multi, Entries: slices.Repeat(step.Entries, int(size))})
		}
		bundled = append(bundled, multi)
		if share < 1 {
			bundled = append(bundled, write{w.steps, w.count * (1 - share)})
		}
	}
	return bundled
}

// groupByPaths puts writes together that share a path, directly or through others. Each group is taken for an application.
// The groups, and the writes in each, come with the most frequent first.
func groupByPaths(writes []write) (groups [][]write) {
	const most = 70 // With a churn for each path, that stays within the operations that a workload can name.
	slices.SortStableFunc(writes, func(a, b write) int { return cmp.Compare(b.count, a.count) })
	for _, w := range writes[:min(len(writes), most)] {
		joined := []write{w}
		groups = slices.DeleteFunc(groups, func(group []write) bool {
			shares := slices.ContainsFunc(group, w.sharesPath)
			if shares {
				joined = append(group, joined...)
			}
			return shares
		})
		groups = append(groups, joined)
	}
	slices.SortStableFunc(groups, func(a, b []write) int { return cmp.Compare(total(b), total(a)) })
	return groups
}

// sharesPath looks at first steps only, since the later ones of a learned write are on the same path.
func (w write) sharesPath(other write) bool {
	return slices.ContainsFunc(w.steps[0].Entries, func(a operation.Entry) bool {
		return slices.ContainsFunc(other.steps[0].Entries, func(b operation.Entry) bool { return a.Path == b.Path })
	})
}

// define adds the writes to the workload's operations, and returns their mix.
func (m *model) define(writes []write) map[string]float64 {
	mix := map[string]float64{}
	for _, w := range writes {
		first := w.steps[0].Entries[0]
		verb, _, _ := strings.Cut(first.Verb.String(), "_")
		name := cmp.Or(string(w.steps[0].Form), verb) + "-" + cmp.Or(first.Path, "session")
		for i, base := 2, name; m.operations[name] != nil; i++ {
			name = fmt.Sprint(base, "-", i)
		}
		for _, step := range w.steps {
			m.operations[name] = append(m.operations[name], step.String())
			m.makeRoomFor(step)
		}
		mix[name] = threeDigits(w.count / m.o.seconds)
	}
	return mix
}

// makeRoomFor gives each path as many znodes as a multi sets there.
func (m *model) makeRoomFor(step operation.Step) {
	for _, p := range m.paths {
		sets := 0
		for _, entry := range step.Entries {
			if entry.Path == p.name && entry.Verb.Sets() {
				sets++
			}
		}
		p.Znodes = max(p.Znodes, sets)
	}
}
