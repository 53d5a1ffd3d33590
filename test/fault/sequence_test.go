//go:build linux

package fault

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

// restartWithCount makes /p a parent that has had count children, by editing the txn that created its first.
func restartWithCount(t *testing.T, c *zktest.Client, count int32, servers ...*cluster.Server) {
	const marker = "/p/the-first-child"
	c.Create("/p", "", jute.Persistent)
	zxid := c.OK(zktest.Create(marker, nil, jute.Persistent)).Zxid
	for _, s := range servers {
		s.AwaitZxid(zxid)
		zktest.WaitFor(t, "the txn to be logged", func() bool { return s.HasLogged(marker) })
	}
	for _, s := range servers {
		s.Kill()
	}
	for _, s := range servers {
		s.Tamper(marker, func(txn []byte) {
			// The txn ends with the count and the digest, which no server checks under another version.
			tail := txn[len(txn)-16:]
			binary.BigEndian.PutUint32(tail, uint32(count))
			binary.BigEndian.PutUint32(tail[4:], 1)
		})
		s.Start(s.Kind)
	}
	for _, s := range servers {
		s.AwaitServing()
	}
}

// takeNumbers creates and deletes sequential znodes, and returns each one's number or error.
func takeNumbers(c *zktest.Client, count int) (numbers []string) {
	for range count {
		reply := c.Call(zktest.Create("/p/", nil, jute.EphemeralSequential))
		if reply.Code != jute.OK {
			numbers = append(numbers, reply.Code.String())
			continue
		}
		c.OK(zktest.Delete(reply.Path, jute.AnyVersion))
		numbers = append(numbers, reply.Path[len("/p/"):])
	}
	return numbers
}

func TestSequenceNumbersWrapAndSurviveARestart(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	restartWithCount(t, s.Connect(), math.MaxInt32-2, s)
	c := s.Connect()
	before := c.OK(zktest.Exists("/p", false)).Stat.Cversion
	numbers := takeNumbers(c, 5)
	if moved := c.OK(zktest.Exists("/p", false)).Stat.Cversion - before; moved != 10 {
		t.Errorf("five creates and deletes moved the cversion by %d", moved)
	}
	s.Kill()
	s.Start(cluster.Rookery)
	s.AwaitServing()
	numbers = append(numbers, takeNumbers(s.Connect(), 1)...)
	if want := []string{"2147483645", "2147483646", "2147483647", "-2147483648", "-2147483647", "-2147483646"}; !slices.Equal(numbers, want) {
		t.Errorf("got %q, want %q", numbers, want)
	}
	if figures, _ := zktest.FourLetter(s.Addr, "mntr"); !strings.Contains(figures, "rookery_highest_sequence_number\t2147483651") {
		t.Errorf("mntr does not show the count:\n%s", figures)
	}
}

func TestSequenceNumbersAreRefusedRatherThanRepeated(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{RookerySettings: []string{"rookery.sessionPasswords=java"}})
	restartWithCount(t, s.Connect(), math.MaxInt32-1, s)
	c := s.Connect()
	numbers := takeNumbers(c, 2)
	c.Create("/p/plain", "", jute.Persistent)
	numbers = append(numbers, takeNumbers(c, 1)...)
	if want := []string{"2147483646", "SystemError", "SystemError"}; !slices.Equal(numbers, want) {
		t.Errorf("on the way back to Java: got %q, want %q", numbers, want)
	}
}
