package server

import (
	"strconv"
	"testing"

	"rookery/internal/testing/zktest"
)

func TestEndlessSessionsAreTurnedAwayWithoutAnExpiry(t *testing.T) {
	for _, local := range []string{"false", "true"} {
		t.Run("localSessionsEnabled="+local, func(t *testing.T) {
			f := startEnsemble(t, settings{"rookery.maxMemoryBytes": strconv.Itoa(leastBudget), "localSessionsEnabled": local}, nil).inMode("follower")
			lasting := zktest.Options{Timeout: 10 * zktest.Patience}
			first := zktest.ConnectWith(t, f.Addr(), lasting)
			fill(t, first)
			for opened := 0; ; opened++ {
				conn, err := zktest.Dial(f.Addr(), lasting)
				if zktest.IsClosed(err) && opened > 500 {
					break
				}
				if err != nil || opened > 2000 {
					t.Fatalf("session %d got %v", opened, err)
				}
				conn.Close()
			}
			zktest.ConnectWith(t, f.Addr(), first.Resume()).OK(zktest.CloseSession())
			f.connect()
		})
	}
}
