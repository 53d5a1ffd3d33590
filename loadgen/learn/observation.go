// Package learn writes a workload from what a running ensemble does, or from what its data files show.
//
// Either source fills in an observation, which is counts by class of znode. It never holds a value.
// From that, model builds populations that make the same changes at the same rates.
package learn

import (
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"rookery/loadgen/operation"
)

// Bounds on an observation's memory. Past them, further classes count as one, further txns as single changes, and further keys not at all.
const (
	maxClasses   = 10_000
	maxTxnKinds  = 10_000
	maxMultiSize = 100
	maxKeys      = 200_000
)

// crowd is the most children that a parent can have while their names still say what each is for.
const crowd = 16

// class is the znodes whose parents have the same path, but for names that are numbered or one of a crowd.
type class struct {
	pattern string
	// These are estimates where the tree was sampled.
	leaves, parents, ephemerals float64
	stored, written, names      sizes
	changes, sets               int64
	// setsByKey shows how uneven the sets are.
	setsByKey map[string]int64
	// changedParents counts for a class whose znodes are too short-lived to be found in the tree.
	changedParents   map[string]bool
	createsEphemeral bool
	used             bool // By a change or a check.
}

// sizes gathers a mean and a spread.
type sizes struct{ count, sum, squares float64 }

func (s *sizes) add(size int, weight float64) {
	s.count += weight
	s.sum += weight * float64(size)
	s.squares += weight * float64(size) * float64(size)
}

func (s *sizes) merge(other sizes) {
	*s = sizes{s.count + other.count, s.sum + other.sum, s.squares + other.squares}
}

func (s sizes) mean() float64 { return s.sum / max(s.count, 1e-9) }

// evenSpread returns the even range that has the same mean, and the same deviation if it can without going below 0.
func (s sizes) evenSpread() (low, high int) {
	mean := s.mean()
	reach := min(math.Sqrt(3*max(s.squares/max(s.count, 1e-9)-mean*mean, 0)), mean)
	return int(math.Round(mean - reach)), int(math.Round(mean + reach))
}

// change is one entry of a txn.
type change struct {
	verb  operation.Verb
	class *class
}

// txnKind is the txns that made the same changes in the same order.
type txnKind struct {
	changes []change
	count   float64
}

type observation struct {
	// origin says in words where the figures come from, and notes say what limits them.
	origin string
	notes  []string

	classes map[string]*class
	crowded map[string]bool // By pattern.
	kinds   map[string]*txnKind
	keys    int

	seconds          float64
	znodes           float64
	sessions         int
	txns, opened     float64 // All txns, and those that opened a session.
	reads, notified  float64
	watches, writers int // Each is 0 if it is not known.
}

func newObservation() *observation {
	return &observation{classes: map[string]*class{}, crowded: map[string]bool{}, kinds: map[string]*txnKind{}}
}

func isServersOwn(znode string) bool {
	return znode == "/zookeeper" || strings.HasPrefix(znode, "/zookeeper/")
}

// patternOf puts * for each name that has a digit or is one of a crowd.
func (o *observation) patternOf(znode string) (pattern string) {
	for name := range strings.FieldsFuncSeq(znode, func(r rune) bool { return r == '/' }) {
		if o.crowded[pattern] || strings.ContainsAny(name, "0123456789") {
			name = "*"
		}
		pattern += "/" + name
	}
	return pattern
}

// childrenOf returns the class of a znode's children.
func (o *observation) childrenOf(parent string) *class {
	pattern := o.patternOf(parent) + "/*"
	if o.classes[pattern] == nil && len(o.classes) >= maxClasses {
		pattern = "other"
	}
	if o.classes[pattern] == nil {
		o.classes[pattern] = &class{pattern: pattern, setsByKey: map[string]int64{}, changedParents: map[string]bool{}}
	}
	return o.classes[pattern]
}

var sequenceSuffix = regexp.MustCompile(`\d{10}$`)

// noteChange counts one change. For a create, verb is Create; what sort it was is worked out here and by its class.
func (o *observation) noteChange(verb operation.Verb, znode string) change {
	c := o.childrenOf(path.Dir(znode))
	c.used = true
	if verb == operation.Check {
		return change{verb, c}
	}
	c.changes++
	if parent := path.Dir(znode); !c.changedParents[parent] && o.keys < maxKeys {
		c.changedParents[parent] = true
		o.keys++
	}
	if verb == operation.Set {
		c.sets++
		if c.setsByKey[znode] > 0 || o.keys < maxKeys {
			o.keys += 1 - int(min(c.setsByKey[znode], 1))
			c.setsByKey[znode]++
		}
	}
	if verb == operation.Create && c.leaves == 0 {
		c.names.add(len(path.Base(znode)), 1)
	}
	if verb == operation.Create && sequenceSuffix.MatchString(znode) {
		verb = operation.CreateSequential
	}
	return change{verb, c}
}

// noteTxn counts the changes of one txn. It keeps nothing of the slice.
func (o *observation) noteTxn(changes []change) {
	var key strings.Builder
	for _, c := range changes[:min(len(changes), maxMultiSize)] {
		key.WriteString(strconv.Itoa(int(c.verb)) + c.class.pattern + "\x00")
	}
	kind := o.kinds[key.String()]
	switch {
	case len(changes) == 0:
		return
	case len(changes) > maxMultiSize || (kind == nil && len(changes) > 1 && len(o.kinds) >= maxTxnKinds):
		for i := range changes {
			o.noteTxn(changes[i : i+1])
		}
		return
	case kind == nil:
		kind = &txnKind{changes: append([]change(nil), changes...)}
		o.kinds[key.String()] = kind
	}
	kind.count++
}
