//go:build linux

package workload

import (
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/anishathalye/porcupine"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

// Check verifies a stopped load against the final tree: no acknowledged write
// is lost, no refused write took effect, the writes are linearizable, and every
// writer still has its ephemeral.
func (l *Load) Check(tree zktest.Tree) {
	l.t.Helper()
	var history []write
	for _, w := range l.writers {
		history = append(history, w.history...)
		if owner := tree[writerPath(w.id)].Stat.EphemeralOwner; owner != w.owner {
			l.t.Errorf("%s belongs to %v, want %v", writerPath(w.id), owner, w.owner)
		}
	}
	unanswered := 0
	for _, op := range history {
		if op.end == 0 {
			unanswered++
		}
	}
	l.t.Logf("%d writes, %d of them unanswered", len(history), unanswered)
	if err := checkHistory(history, tree); err != nil {
		l.t.Error(err)
	}
}

// CheckAllAnswered verifies that every write which took effect got its reply.
func (l *Load) CheckAllAnswered(tree zktest.Tree) {
	l.t.Helper()
	traces, err := readTraces(tree)
	if err != nil {
		l.t.Fatal(err)
	}
	for _, w := range l.writers {
		for _, op := range w.history {
			if _, applied := traces[op.name]; applied && op.end == 0 {
				l.t.Errorf("a write took effect and was not answered: %+v", op)
			}
		}
	}
}

// trace is what a write left in the tree.
type trace struct {
	zxid    jute.Zxid
	version int32
}

func readTraces(tree zktest.Tree) (map[string]trace, error) {
	traces := map[string]trace{}
	for full, node := range tree {
		parent, child := path.Split(full)
		if !strings.HasPrefix(parent, "/load/register") {
			continue
		}
		name, suffix, _ := strings.Cut(child, "-")
		sequence, err := strconv.ParseInt(suffix, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", full, err)
		}
		if _, twice := traces[name]; twice {
			return nil, fmt.Errorf("write %s took effect twice", name)
		}
		register := tree[path.Clean(parent)]
		traces[name] = trace{zxid: node.Stat.Czxid, version: int32(sequence) + 1}
		if register.Stat.Version != register.Stat.NumChildren || traces[name].version == register.Stat.Version && string(register.Data) != name {
			return nil, fmt.Errorf("a multi took effect in part: %s has %v", parent, register)
		}
	}
	return traces, nil
}

func checkHistory(history []write, tree zktest.Tree) error {
	traces, err := readTraces(tree)
	if err != nil {
		return err
	}
	var byRegister [registers][]porcupine.Operation
	for _, op := range history {
		left, applied := traces[op.name]
		switch {
		case op.end == 0 && !applied:
			continue
		case op.end == 0:
			op.end, op.version = math.MaxInt64, left.version
		case op.outcome == jute.OK && !applied:
			return fmt.Errorf("an acknowledged write is lost: %+v", op)
		case op.outcome == jute.OK && left != trace{op.zxid, op.version}:
			return fmt.Errorf("an acknowledged write has moved to %+v: %+v", left, op)
		case op.outcome != jute.OK && applied:
			return fmt.Errorf("a refused write took effect: %+v", op)
		}
		byRegister[op.register] = append(byRegister[op.register], porcupine.Operation{Input: op, Call: int64(op.start), Return: int64(op.end)})
	}
	for register, operations := range byRegister {
		if verdict := porcupine.CheckOperationsTimeout(versionModel, operations, zktest.Patience); verdict != porcupine.Ok {
			return fmt.Errorf("the %d writes to %s are not linearizable: %s", len(operations), registerPath(register), verdict)
		}
	}
	return nil
}

// versionModel is a register whose state is its version.
var versionModel = porcupine.Model{
	Init: func() any { return int32(0) },
	Step: func(state, input, _ any) (bool, any) {
		version, op := state.(int32), input.(write)
		if op.expected != jute.AnyVersion && op.expected != version {
			return op.outcome == jute.BadVersion, version
		}
		return op.outcome == jute.OK && op.version == version+1, version + 1
	},
}
