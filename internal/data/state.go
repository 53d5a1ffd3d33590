package data

import (
	"bufio"
	"fmt"

	"rookery/internal/storage"
	"rookery/internal/tree"
	"rookery/internal/txn"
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
	agreed     bool // With the last digest checked.
}

func (s *state) Reset() { *s = state{tree: tree.New(treeOptions)} }

func (s *state) Load(zxid jute.Zxid, sections *bufio.Reader) (err error) {
	*s = state{}
	s.tree, err = tree.Load(treeOptions, zxid, sections)
	return err
}

func (s *state) Replay(payload []byte, checkDigest bool) error {
	if err := s.txn.Decode(payload); err != nil {
		return err
	}
	return s.apply(&s.txn, checkDigest)
}

// apply refuses, with the tree unchanged, the same proof of lost txns as a starting server.
func (s *state) apply(x *txn.Txn, checkDigest bool) error {
	checkDigest = checkDigest && x.HasDigest
	startsEpoch := x.Type == jute.OpCreateSession && x.Zxid.Epoch() > s.tree.Zxid().Epoch()
	if checkDigest && startsEpoch && s.agreed && x.Digest != s.tree.Digest() {
		return fmt.Errorf("the tree digest shows that txns are missing between %v and %v", s.tree.Zxid(), x.Zxid)
	}
	s.tree.Apply(x, &s.effects)
	if checkDigest {
		s.CheckDigest(x.Zxid, x.Digest)
	}
	return nil
}

func (s *state) CheckDigest(zxid jute.Zxid, want txn.Digest) {
	s.checked++
	if s.agreed = s.tree.Digest() == want; !s.agreed {
		s.mismatches.add(zxid)
	}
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
