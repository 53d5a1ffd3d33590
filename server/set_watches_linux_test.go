package server

import (
	"fmt"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func absentPaths(prefix string, count int) []string {
	paths := make([]string, count)
	for i := range paths {
		paths[i] = fmt.Sprintf("/%s-%060d", prefix, i)
	}
	return paths
}

func TestASetWatchesLargerThanTheFrameLimitIsTaken(t *testing.T) {
	const each = 10_000 // The request has 2 MB.
	withEachReactorCount(t, func(t *testing.T, f *fixture) {
		c := f.connect()
		gone, awaited, trees := absentPaths("gone", each), absentPaths("awaited", each), absentPaths("tree", each)
		c.AllOK(zktest.SetData("/", nil, -1), zktest.SetWatches2(0, zktest.Watches{Data: gone, Exist: awaited, Recursive: trees}), zktest.Exists("/", false))
		missed := c.TakeEvents()
		if len(missed) != each || missed[0].Path != gone[0] || missed[each-1].Path != gone[each-1] {
			t.Fatalf("got %d events for the %d nodes that have gone", len(missed), each)
		}
		f.waitForMetric("watch_count", 2*each)
		for _, path := range []string{awaited[0], awaited[each-1], trees[each-1]} {
			f.connect().Create(path, "", jute.Persistent)
			if event := c.NextEvent(); event.Path != path || event.Event != jute.NodeCreated {
				t.Errorf("got %v, want the creation of %s", event, path)
			}
		}
	})
}

func TestALargeSetWatchesIsTakenAsItArrives(t *testing.T) {
	f := startWith(t, settings{"jute.maxbuffer": "1000"})
	c, other := f.connect(), f.connect()
	request := zktest.SetWatches(0, zktest.Watches{Exist: absentPaths("a", 20)})
	frame := request.AppendFrame(nil)
	sent := len(frame) - 5 // All but the last path's last byte, and the count of the empty list.
	for i := range sent {
		if _, err := c.Write(frame[i : i+1]); err != nil {
			t.Fatal(err)
		}
		other.OK(zktest.Ping()) // Lets the server read each byte alone.
	}
	f.waitForMetric("watch_count", 19)
	other.Set("/", "the tree is not locked meanwhile")
	if _, err := c.Write(frame[sent:]); err != nil {
		t.Fatal(err)
	}
	f.waitForMetric("watch_count", 20)
}

func TestOnlyASoundSetWatchesMayPassTheFrameLimit(t *testing.T) {
	f := startWith(t, settings{"jute.maxbuffer": "1000"})
	cut := zktest.SetWatches(0, zktest.Watches{Child: absentPaths("a", 20)})
	cut.Body = cut.Body[:len(cut.Body)-1]
	for name, input := range map[string][]byte{
		"a list that ends early": cut.AppendFrame(nil),
		"a path past the limit":  zktest.SetWatches(0, zktest.Watches{Exist: []string{string(make([]byte, 1001))}}).AppendFrame(nil),
		"a frame past its bound": jute.RequestHeader{Op: jute.OpSetWatches}.Append(jute.AppendInt32(nil, int32(256<<20+1))),
		"another request":        zktest.Request{Op: jute.OpMultiRead, Body: cut.Body}.AppendFrame(nil),
	} {
		c := f.connect()
		if _, err := c.Write(input); err != nil {
			t.Fatal(err)
		}
		if reply, err := c.Do(zktest.Ping()); !zktest.IsClosed(err) {
			t.Errorf("%s: got %v, %v; want a close", name, reply, err)
		}
	}
}
