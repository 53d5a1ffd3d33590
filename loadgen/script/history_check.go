package script

import (
	"context"
	"fmt"
	"math"
	"path"
	"time"

	"github.com/anishathalye/porcupine"

	"rookery/jute"
	"rookery/loadgen/wire"
)

// checkTimeout bounds the search for an order of one register's writes. Their versions leave it almost no choice.
const checkTimeout = time.Minute

// Check compares the history with the tree that client sees, once the load has stopped.
func (h *History) Check(ctx context.Context, client *wire.Client, found *Findings) error {
	given, err := h.readVersions(ctx, client, found)
	if err != nil {
		return err
	}
	byRegister := make([][]porcupine.Operation, h.Tree.Znodes)
	for number, write := range h.writes {
		version, happened := given[number]
		switch name := fmt.Sprintf("write %d to %s", number, h.Tree.PathOf(write.register)); {
		case write.end == 0:
			found.Unanswered++
			if !happened {
				continue
			}
			write.end, write.version = math.MaxInt64, version
		case write.conflicted && happened:
			found.problem("a refused write took effect: %s", name)
		case write.conflicted:
		case !happened:
			found.problem("an acknowledged write is lost: %s, which was given version %d", name, write.version)
		case version != write.version:
			found.problem("an acknowledged write has moved: %s was given version %d, and now has %d", name, write.version, version)
		default:
			found.Acknowledged++
		}
		byRegister[write.register] = append(byRegister[write.register], porcupine.Operation{Input: write, Call: int64(write.start), Return: int64(write.end)})
	}
	for register, operations := range byRegister {
		switch name := h.Tree.PathOf(uint32(register)); porcupine.CheckOperationsTimeout(versionedRegister, operations, checkTimeout) {
		case porcupine.Illegal:
			found.problem("the %d writes to %s are not linearizable", len(operations), name)
		case porcupine.Unknown:
			found.problem("no order of the %d writes to %s was found in %v", len(operations), name, checkTimeout)
		}
	}
	return nil
}

// readVersions returns, by its number, the version that each write which happened gave its register.
func (h *History) readVersions(ctx context.Context, client *wire.Client, found *Findings) (map[int]int32, error) {
	tree, given := h.Tree, map[int]int32{}
	happened := make([]int32, tree.Znodes)
	for register := range uint32(tree.Znodes) {
		children, err := client.Children(ctx, path.Dir(tree.PathOf(register)))
		if err != nil {
			return nil, err
		}
		for _, child := range children {
			var number int
			var version int32
			if _, err := fmt.Sscanf(path.Base(child), "%d-%d", &number, &version); err != nil {
				continue // The register itself.
			}
			if _, twice := given[number]; twice || number >= len(h.writes) {
				found.problem("a write was doubled, or never sent: %s", child)
			}
			given[number] = version
			happened[register]++
		}
	}
	return given, statEach(ctx, client, tree.Znodes, tree.appendKey, found, func(register uint32, path string, stat jute.Stat) {
		if stat.Version != happened[register] {
			found.problem("a multi took effect in part: %s has version %d after %d writes", path, stat.Version, happened[register])
		}
	})
}

// versionedRegister is a znode whose state is its version.
var versionedRegister = porcupine.Model{
	Init: func() any { return int32(0) },
	Step: func(state, input, _ any) (bool, any) {
		version, write := state.(int32), input.(recordedWrite)
		if write.expected != jute.AnyVersion && write.expected != version {
			return write.conflicted, version
		}
		return !write.conflicted && write.version == version+1, version + 1
	},
}
