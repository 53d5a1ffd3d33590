package learn

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"

	"rookery/loadgen/script"
	"rookery/loadgen/workloads"
)

// maxPaths is how many classes keep a path of their own. The others share one.
const maxPaths = 24

// learnedPath is a class as the workload has it.
type learnedPath struct {
	class
	name string
	workloads.Path
	// These count the changes that the workload will make there.
	plannedSets, plannedCreates, plannedDeletes float64
}

// choosePaths keeps the classes with the largest share of the changes, the znodes or the bytes.
func (m *model) choosePaths(anonymous bool) {
	classes := slices.Collect(maps.Values(m.o.classes))
	for _, c := range classes {
		// A parent that happened to be empty, as a lock's often is, was counted as a leaf of the class above.
		if above, empty := m.o.classes[path.Dir(c.pattern)], float64(len(c.changedParents))-c.parents; above != nil && empty > 0 {
			above.leaves, c.parents = max(above.leaves-empty, 0), c.parents+empty
		}
	}
	changes, leaves, bytes := 1.0, 1.0, 1.0
	for _, c := range classes {
		changes, leaves, bytes = changes+float64(c.changes), leaves+c.leaves, bytes+c.stored.sum
	}
	importance := func(c *class) float64 {
		return max(10*float64(c.changes)/changes, c.leaves/leaves, c.leaves*c.stored.mean()/bytes)
	}
	slices.SortFunc(classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(importance(b), importance(a)), cmp.Compare(a.pattern, b.pattern))
	})
	other := &learnedPath{class: class{pattern: "other"}}
	for _, c := range classes {
		if len(m.paths) < maxPaths && importance(c) >= 0.001 {
			m.paths = append(m.paths, &learnedPath{class: *c})
			m.pathOf[c] = m.paths[len(m.paths)-1]
			continue
		}
		m.pathOf[c], other.used = other, other.used || c.used
		if c.leaves > 0 {
			other.leaves, other.parents = other.leaves+c.leaves, other.parents+c.parents
		}
		other.stored.merge(c.stored)
		other.written.merge(c.written)
		other.names.merge(c.names)
	}
	// It also stands for the znodes between the root and the parents, which the other paths do not rebuild.
	const ownZnodes = 4 // The server's root, the run's, this path's and its first parent.
	missing := m.o.znodes - other.leaves - other.parents - ownZnodes
	for _, p := range m.paths {
		p.describe()
		missing -= float64(p.Znodes + p.Parents() + 1)
	}
	if missing > 0 {
		other.leaves += missing
		other.stored.add(0, missing)
	}
	if other.leaves >= 1 || other.used || len(m.paths) == 0 {
		other.describe()
		m.paths = append(m.paths, other)
	}
	m.namePaths(anonymous)
}

func (p *learnedPath) describe() {
	// A path has a znode under every parent. So two parents that were empty become one with a child.
	parents := max(p.parents, 1)
	znodes := min(max(p.leaves, (p.leaves+parents)/2, 1), script.MaxNames)
	p.Znodes, p.Children = int(math.Round(znodes)), int(max(math.Round(znodes/parents), 1))
	// A path has one range of sizes, and those that are written cost more than those that only take memory.
	values := p.stored
	if p.written.count > 0 {
		values = p.written
	}
	p.ValueBytes, p.MaxValueBytes = values.evenSpread()
	if p.MaxValueBytes == p.ValueBytes {
		p.MaxValueBytes = 0
	}
	if names := int(math.Round(p.names.mean())); names > 6 {
		p.NameBytes = min(names, workloads.MaxNameBytes)
	}
	if exponent := zipfExponent(p.setsByKey, p.Znodes); exponent > 0 {
		p.Keys, p.ZipfExponent = "zipf", exponent
	}
}

// zipfExponent returns the one with which two sets would hit the same key as often as they did, or 0 if the keys seem evenly used.
func zipfExponent(setsByKey map[string]int64, keys int) float64 {
	var sets, pairs float64
	for _, count := range setsByKey {
		sets, pairs = sets+float64(count), pairs+float64(count*(count-1))
	}
	const enoughPairs, uneven = 40, 1.5
	chance := pairs / max(sets*(sets-1), 1)
	if pairs < enoughPairs || chance*float64(keys) < uneven {
		return 0
	}
	low, high := 0.0, 10.0
	for high-low > 0.005 {
		middle := (low + high) / 2
		if total := harmonic(keys, middle); harmonic(keys, 2*middle)/(total*total) < chance {
			low = middle
		} else {
			high = middle
		}
	}
	return math.Round(low*100) / 100
}

// harmonic adds up the weights of the first n keys. Past the first thousand an integral is close enough.
func harmonic(n int, exponent float64) (sum float64) {
	const exact = 1000
	for rank := range min(n, exact) {
		sum += math.Pow(float64(rank+1), -exponent)
	}
	if n <= exact {
		return sum
	}
	from, to, power := exact+0.5, float64(n)+0.5, 1-exponent
	if math.Abs(power) < 1e-6 {
		return sum + math.Log(to/from)
	}
	return sum + (math.Pow(to, power)-math.Pow(from, power))/power
}

var word = regexp.MustCompile(`[a-z_]+`)

// namePaths calls each path by the last two words of its pattern.
func (m *model) namePaths(anonymous bool) {
	taken := map[string]bool{}
	for i, p := range m.paths {
		words := word.FindAllString(strings.ToLower(p.pattern), -1)
		p.name = strings.Join(words[max(len(words)-2, 0):], "-")
		p.name = p.name[:min(len(p.name), 24)]
		if anonymous || p.name == "" {
			p.name = fmt.Sprint("path", i+1)
		} else if taken[p.name] {
			p.name = fmt.Sprint(p.name, i+1)
		}
		taken[p.name] = true
	}
}
