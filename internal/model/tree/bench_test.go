package tree

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"rookery/internal/model/txn"
	"rookery/jute"
)

// benchmarkPaths has the shape of the load generator's tree.
func benchmarkPaths(znodes int) (paths [][]byte) {
	for i := range znodes {
		paths = append(paths, fmt.Appendf(nil, "/benchmark-12345678/%06d/%06d", i/100, i%100))
	}
	return paths
}

func plant(paths [][]byte) *Tree {
	tree, effects := New(Options{}), new(Effects)
	x := txn.Txn{Header: txn.Header{Time: 1 << 40}, Ops: []txn.Op{create("", string(make([]byte, 100)))}}
	add := func(path []byte) {
		x.Zxid, x.Ops[0].Path = x.Zxid+1, path
		tree.Apply(&x, effects)
	}
	add(Parent(Parent(paths[0])))
	for i := 0; i < len(paths); i += 100 {
		add(Parent(paths[i]))
	}
	for _, path := range paths {
		add(path)
	}
	return tree
}

func BenchmarkTree(b *testing.B) {
	for _, znodes := range []int{10_000, 1_000_000} {
		b.Run(fmt.Sprint(znodes), func(b *testing.B) { benchmarkTree(b, znodes) })
	}
}

func benchmarkTree(b *testing.B, znodes int) {
	paths := benchmarkPaths(znodes)
	tree, random := plant(paths), rand.New(rand.NewPCG(1, 0))
	sections := serialize(b, tree.View())
	var wanted [][]byte
	for range 1 << 18 {
		wanted = append(wanted, bytes.Clone(paths[random.IntN(znodes)]))
	}
	var ahead Lookahead
	// inBatches looks ahead, as the stages do.
	inBatches := func(name string, use func(path []byte)) {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i = (i + 1) % len(wanted) {
				if i%LookaheadPaths == 0 {
					for _, path := range wanted[i:][:LookaheadPaths] {
						ahead.Add(tree, path)
					}
					ahead.Load(tree)
				}
				use(wanted[i])
			}
		})
	}
	whole := func(name string, run func()) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*znodes), "ns/op")
		})
	}
	var out []byte
	inBatches("get", func(path []byte) {
		var stat jute.Stat
		if id := tree.FindWith(ahead.NextHint(), path); tree.ACL(id).Anyone != 0 {
			tree.Stat(id, &stat)
			out = stat.Append(jute.AppendBuffer(out[:0], tree.Data(id)))
		}
	})
	set, effects := txn.Txn{Ops: []txn.Op{{Type: jute.OpSetData, Data: make([]byte, 100)}}}, new(Effects)
	inBatches("set", func(path []byte) {
		set.Zxid, set.Ops[0].Path = tree.Zxid()+1, path
		tree.Apply(&set, effects)
	})
	whole("create", func() { plant(paths) })
	whole("save", func() {
		view := tree.View()
		defer view.Close()
		if _, err := view.WriteTo(io.Discard); err != nil {
			b.Fatal(err)
		}
	})
	whole("load", func() {
		if _, err := Load(Options{}, 1, bufio.NewReaderSize(bytes.NewReader(sections), 256<<10)); err != nil {
			b.Fatal(err)
		}
	})
}
