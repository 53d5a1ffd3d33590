package launch

import (
	"net"
	"testing"
)

func TestReservedPortsAreFreeAndNotGivenTwice(t *testing.T) {
	r, err := Reserve()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Release()
	if second, err := reserveBlock(r.Ports[0] - 1); err == nil {
		second.Release()
		t.Errorf("the ports %v were reserved twice", r.Ports)
	}
	for _, port := range r.Ports {
		listener, err := net.Listen("tcp", Loopback(port))
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
