package tree

import (
	"math"
	"testing"

	"rookery/jute"
)

func TestNextCount(t *testing.T) {
	tests := []struct {
		name                  string
		from, want            int32
		mayWrap, moves, dated bool
	}{
		{name: "the largest int is reached beside Java", from: math.MaxInt32 - 1, want: math.MaxInt32, moves: true, dated: true},
		{name: "beside Java it stays there as Java's does", from: math.MaxInt32, want: math.MaxInt32},
		{name: "among Rookeries it wraps", from: math.MaxInt32, mayWrap: true, want: math.MinInt32, moves: true, dated: true},
		{name: "Java can follow it once it has wrapped", from: math.MinInt32, want: math.MinInt32 + 1, moves: true, dated: true},
		{name: "the last number is -3", from: -3, mayWrap: true, want: -2, moves: true, dated: true},
		{name: "it never comes round, and children still date the parent", from: -2, mayWrap: true, want: -2, dated: true},
		{name: "nor does it beside Java", from: -2, want: -2},
		{name: "nor from where Java may have taken it", from: -1, mayWrap: true, want: -1},
	}
	for _, tt := range tests {
		m := Meta{Creations: tt.from}
		count, moves := m.NextCount(tt.mayWrap)
		m.childCreated(7, count)
		if m.Creations != tt.want || moves != tt.moves || (m.Pzxid == 7) != tt.dated {
			t.Errorf("%s: the count is %d, moved %t, and the pzxid %v", tt.name, m.Creations, moves, m.Pzxid)
		}
	}
}

func TestJavasTxnsPastTheLargestIntLeaveTheCountThere(t *testing.T) {
	m := Meta{Creations: math.MaxInt32}
	m.childCreated(1, math.MinInt32)
	m.childCreated(2, math.MinInt32+1) // Java writes this one when both are in flight.
	if m != (Meta{Creations: math.MaxInt32}) {
		t.Errorf("the parent became %+v", m)
	}
}

func TestReplayAcrossTheWrapIsExactFromAnySnapshot(t *testing.T) {
	states, counts := []Meta{{Creations: math.MaxInt32 - 3}}, []int32{}
	for zxid := range jute.Zxid(8) {
		m := states[zxid]
		count, _ := m.NextCount(true)
		m.childCreated(zxid+1, count)
		states, counts = append(states, m), append(counts, count)
	}
	for held, m := range states {
		for i, count := range counts {
			m.childCreated(jute.Zxid(i+1), count)
		}
		if want := states[len(counts)]; m != want {
			t.Errorf("over a snapshot that held %d txns the parent is %+v, want %+v", held, m, want)
		}
	}
}

func TestHighestCountFollowsCreatesDeletesAndLoads(t *testing.T) {
	tree := New(Options{})
	want := func(count uint32) {
		t.Helper()
		if live, loaded := tree.HighestCount(), load(t, tree.Zxid(), serialize(t, tree.View())).HighestCount(); live != count || loaded != count {
			t.Fatalf("the highest count is %d, and %d after a load; want %d", live, loaded, count)
		}
	}
	apply(tree, create("/p", ""), create("/q", ""))
	want(2)
	leap := create("/p/a", "")
	leap.Version = math.MaxInt32
	apply(tree, leap)
	want(math.MaxInt32)
	apply(tree, create("/p/b", ""))
	want(math.MaxInt32 + 1)
	apply(tree, remove("/p/a"), remove("/p/b"), remove("/p"))
	want(2)
}
