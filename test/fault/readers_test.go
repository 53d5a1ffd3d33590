//go:build linux

package fault

import (
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
)

const wideParent, wideSize = "/scratch/wide", 8_000_000

var listWide = zktest.GetChildren(wideParent, false)

func createWideParent(p port) {
	const nameSize = 4000
	c := p.connect(0)
	c.Create(wideParent, "", jute.Persistent)
	child := zktest.Create(wideParent+"/"+strings.Repeat("n", nameSize), nil, jute.PersistentSequential)
	c.AllOK(slices.Repeat([]zktest.Request{child}, wideSize/nameSize)...)
}

// wantReplies reads count replies as fast as they come, keeping none, and wants at least size bytes in them.
func wantReplies(p port, c *zktest.Client, count, size int) {
	for range count {
		var length uint32
		err := binary.Read(c.Conn.Conn, binary.BigEndian, &length)
		if err == nil {
			_, err = io.CopyN(io.Discard, c.Conn.Conn, int64(length))
		}
		if err != nil {
			p.t.Errorf("a client that reads at full speed got %v", err)
			return
		}
		size -= int(length)
	}
	if size > 0 {
		p.t.Errorf("the replies are %d bytes short", size)
	}
}

func TestACrowdThatReadsLargeRepliesIsServedInFull(t *testing.T) {
	// The margin is for the garbage that building such replies leaves.
	withstandWithin(t, memoryBudget*3/2, func(p port) {
		createWideParent(p)
		for name, requests := range map[string][]zktest.Request{
			"a list":                {listWide},
			"a list behind a write": {smallWrite, listWide, smallWrite},
			"values behind a write": append([]zktest.Request{smallWrite}, slices.Repeat([]zktest.Request{largeRead}, 16)...),
			"a multiRead":           {zktest.MultiRead(slices.Repeat([]zktest.Request{largeRead}, 16)...)},
		} {
			p.run(name, func(p port) {
				clients := make([]*zktest.Client, many(12, 50))
				for i := range clients {
					clients[i] = p.connect(0)
				}
				for _, c := range clients {
					if err := c.Send(requests...); err != nil {
						p.t.Error(err)
					}
				}
				var readers sync.WaitGroup
				for _, c := range clients {
					readers.Go(func() { wantReplies(p, c, len(requests), wideSize) })
				}
				readers.Wait()
			})
		}
	})
}

// Their sessions outlast the test, so only the server's own choice can make room.
func TestClientsThatNeverReadGiveWayToOneThatDoes(t *testing.T) {
	withstand(t, func(p port) {
		createWideParent(p)
		for range soak.Size(4, 12) {
			if err := p.connect(10 * zktest.Patience).Send(listWide); err != nil {
				p.t.Fatal(err)
			}
		}
		reader := p.connect(0)
		if err := reader.Send(listWide); err != nil {
			p.t.Fatal(err)
		}
		wantReplies(p, reader, 1, wideSize)
	})
}
