package datadir

import (
	"bufio"
	"fmt"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// The files do not say whether TTL nodes are enabled. Assuming so misreads only the sessions of a server whose id is 255.
var treeOptions = tree.Options{ExtendedTypes: true}

// state is a tree being rebuilt, with a count of the digests that it has met. It is a storage.State.
type state struct {
	tree    *tree.Tree
	txn     txn.Txn
	effects tree.Effects

	checked    int
	mismatches span
	losses     storage.LossDetector
}

func (s *state) Reset() { *s = state{tree: tree.New(treeOptions)} }

func (s *state) Load(zxid jute.Zxid, sections *bufio.Reader) (err error) {
	*s = state{}
	s.tree, err = tree.Load(treeOptions, zxid, sections)
	return err
}

// Replay refuses the same proof of lost txns as a starting server.
func (s *state) Replay(payload []byte, checkDigest bool) error {
	x := &s.txn
	if err := x.Decode(payload); err != nil {
		return err
	}
	s.losses.Step(s.tree.Zxid(), x, payload)
	s.tree.Apply(x, &s.effects)
	if !checkDigest || !x.HasDigest {
		return nil
	}
	return s.losses.Compared(s.agrees(x.Zxid, x.Digest))
}

func (s *state) CheckDigest(zxid jute.Zxid, want txn.Digest) { s.losses.Start(s.agrees(zxid, want)) }

func (s *state) agrees(zxid jute.Zxid, want txn.Digest) bool {
	s.checked++
	agrees := s.tree.Digest() == want
	if !agrees {
		s.mismatches.add(zxid)
	}
	return agrees
}

func (s *state) Save(write func(storage.Snapshot) error) error {
	view := s.tree.View()
	defer view.Close()
	return write(view)
}

func (s *state) String() string {
	sessions := 0
	for range s.tree.Sessions() {
		sessions++
	}
	return fmt.Sprintf("%d znodes, %d sessions", s.tree.Len(), sessions)
}

func (s *state) digestProblem() error {
	if s.mismatches.count == 0 {
		return nil
	}
	return fmt.Errorf("the tree differs from the recorded digest at %v", s.mismatches)
}
