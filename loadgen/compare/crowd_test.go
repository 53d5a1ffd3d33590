package compare

import (
	"cmp"
	"encoding/binary"
	"testing"
	"time"

	"rookery/internal/testing/fakeserver"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/loadtest"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// tamperedCrowd runs one session whose third write is answered as tamper says.
func tamperedCrowd(t *testing.T, tamper func(reply []byte) []byte) (hardship, error) {
	t.Helper()
	writes, tampered := 0, make(chan struct{})
	_, address := loadtest.StartFake(t, fakeserver.Options{Tamper: func(op jute.Op, reply []byte) []byte {
		if op != jute.OpSetData {
			return reply
		}
		writes++
		if writes != 3 {
			return reply
		}
		close(tampered)
		return tamper(reply)
	}})
	one := &trial{Options: loadgen.Options{Servers: address, Workload: workloads.Workload{Sessions: 1, Znodes: 1, Rate: 200}.WithDefaults()}}
	tree, client, err := one.buildTree(t.Context(), []string{address})
	if err != nil {
		t.Fatal(err)
	}
	client.Close()
	c, err := gather(t.Context(), &wire.Dialer{Servers: []string{address}, SessionTimeout: time.Minute}, one.Workload, tree, 0)
	if err != nil {
		return hardship{}, err
	}
	<-tampered
	err = cmp.Or(c.awaitServed(), c.disperse())
	return sumOf(c.takeHardship()), err
}

func TestAWriteInFlightOnAClosedConnectionIsAnError(t *testing.T) {
	t.Parallel()
	got, err := tamperedCrowd(t, func([]byte) []byte { return nil })
	if want := (hardship{errors: 1, applied: 1, reconnects: 1, longestWait: got.longestWait}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestALostOrDoubledWriteFailsTheCrowd(t *testing.T) {
	t.Parallel()
	const versionAt = 16 + 4*8 // After the header, two zxids and two times.
	for _, version := range []uint32{2, 4} {
		_, err := tamperedCrowd(t, func(reply []byte) []byte {
			binary.BigEndian.PutUint32(reply[versionAt:], version)
			return reply
		})
		loadtest.WantError(t, err, "lost or doubled")
	}
}
