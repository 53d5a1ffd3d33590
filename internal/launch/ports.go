package launch

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Loopback returns the address of a port on 127.0.0.1.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Reservation is three loopback ports that stay free while their server is down.
//
// They lie below the range that the kernel gives to outgoing connections, or one
// of thousands of sessions could take one during a restart. They are the last
// three of a block of four. A listener on the first keeps every other
// Reservation, in any process, out of the block.
type Reservation struct {
	Ports [3]int
	claim net.Listener
}

// Reserve finds a free block.
func Reserve() (*Reservation, error) {
	const lowest, blocks, attempts = 12000, 4000, 100
	var err error
	for range attempts {
		var r *Reservation
		r, err = reserveBlock(lowest + 4*rand.IntN(blocks))
		if err == nil {
			return r, nil
		}
	}
	return nil, fmt.Errorf("found no free ports in %d attempts: %w", attempts, err)
}

func reserveBlock(first int) (*Reservation, error) {
	claim, err := net.Listen("tcp", Loopback(first))
	if err != nil {
		return nil, err
	}
	r := &Reservation{Ports: [3]int{first + 1, first + 2, first + 3}, claim: claim}
	for _, port := range r.Ports {
		probe, err := net.Listen("tcp", Loopback(port))
		if err != nil {
			r.Release()
			return nil, err
		}
		probe.Close()
	}
	return r, nil
}

// Member gives the three ports to one member of an ensemble.
func (r *Reservation) Member() Member {
	return Member{ClientPort: r.Ports[0], QuorumPort: r.Ports[1], ElectionPort: r.Ports[2]}
}

// Release lets others take the ports.
func (r *Reservation) Release() { r.claim.Close() }
