//go:build linux

package cluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

type ports struct{ client, quorum, election int }

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

// reservePorts finds ports that stay free while their server is down. They lie
// below the range that the kernel hands out, in blocks of four. Listening on a
// block's first port until the test ends keeps other tests out of it.
func reservePorts(t testing.TB) ports {
	const lowest, blocks, attempts = 12000, 4000, 100
	for range attempts {
		first := lowest + 4*rand.IntN(blocks)
		claim, err := net.Listen("tcp", loopback(first))
		if err != nil {
			continue
		}
		if isFree(first+1) && isFree(first+2) && isFree(first+3) {
			t.Cleanup(func() { claim.Close() })
			return ports{client: first + 1, quorum: first + 2, election: first + 3}
		}
		claim.Close()
	}
	t.Fatalf("no free ports in %d attempts", attempts)
	return ports{}
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}
