package learn

import (
	"math/rand/v2"
	"path"
	"slices"

	"rookery/jute"
)

// levelSample is about the most znodes that are read at one depth of the tree. Of a wider level, a random part stands for the whole.
const levelSample = 20_000

// lister gives visit the Stat and the children's names of each znode that it can read.
type lister func(znodes []string, visit func(znode string, stat jute.Stat, children []string)) error

// survey counts the tree under root, a level at a time.
func (o *observation) survey(root string, list lister) error {
	random := rand.New(rand.NewPCG(0, 0))
	for level, weight := []string{root}, 1.0; len(level) > 0; {
		var next []string
		share := 1.0 // Of this level's children, those that next holds.
		err := list(level, func(znode string, stat jute.Stat, children []string) {
			o.noteZnode(znode, stat, weight, znode == root)
			for _, name := range children {
				if child := path.Join(znode, name); !isServersOwn(child) && random.Float64() < share {
					next = append(next, child)
				}
				if len(next) > levelSample {
					next, share = slices.DeleteFunc(next, func(string) bool { return random.IntN(2) == 0 }), share/2
				}
			}
		})
		if err != nil {
			return err
		}
		level, weight = next, weight/share
	}
	return nil
}

func (o *observation) noteZnode(znode string, stat jute.Stat, weight float64, isRoot bool) {
	o.znodes += weight
	if stat.NumChildren > crowd && len(o.crowded) < maxClasses {
		o.crowded[o.patternOf(znode)] = true
	}
	if stat.NumChildren > 0 || isRoot {
		o.childrenOf(znode).parents += weight
		return
	}
	c := o.childrenOf(path.Dir(znode))
	c.leaves += weight
	c.stored.add(int(stat.DataLength), weight)
	c.names.add(len(path.Base(znode)), weight)
	if stat.EphemeralOwner != 0 {
		c.ephemerals += weight
	}
}
