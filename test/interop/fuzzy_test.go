//go:build linux && interop

package interop

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

// Java snapshots a tree that goes on changing, so its files hold parts of later txns.
// Java is no oracle here: it can reject such a file's digest, or fail to start on it (ZOOKEEPER-4846).
func TestRookeryRecoversFromJavasFuzzySnapshots(t *testing.T) {
	t.Parallel()
	java, want, snapshots := snapshotUnderLoad(t, cluster.Java, 8, isFuzzy)
	for _, snapshot := range snapshots {
		s := recoverFrom(t, java, snapshot, cluster.Rookery, want)
		wantNoMismatch(t, s)
		s.Kill()
	}
}

// What a busy Java leader sends is fuzzy too, and does not say so. That must raise no alarm, then or at the next start.
func TestRookeryIsSyncedFromAFuzzySnapshot(t *testing.T) {
	t.Parallel()
	e := cluster.StartLedBy(t, cluster.Config{Settings: []string{"forceSnapshotSync=true"}}, cluster.Java, cluster.Rookery, cluster.Rookery)
	learner := e.Servers[0]
	c := learner.Connect()
	for i := range 100 { // Ballast makes the transfer last long enough for txns to overlap it.
		c.Create(fmt.Sprint("/ballast", i), string(make([]byte, 100<<10)), jute.Persistent)
	}
	load := workload.Start(t, e.Addrs()[1:], time.Millisecond)
	provoke(t, "a fuzzy snapshot", func() bool {
		learner.Kill()
		learner.Start(cluster.Rookery)
		e.Settle()
		wantNoMismatch(t, learner)
		return strings.Contains(learner.Log(), "held parts of later txns")
	})
	load.Stop()
	load.Check(e.Tree())
	learner.AwaitLog("wrote a snapshot")
	learner.Kill()
	learner.Start(cluster.Rookery)
	e.Settle()
	wantNoMismatch(t, e.Servers...)
}

func TestJavaRecoversFromSnapshotsThatRookeryTookUnderLoad(t *testing.T) {
	t.Parallel()
	rookery, want, snapshots := snapshotUnderLoad(t, cluster.Rookery, 2, func(*testing.T, cluster.Snapshot) bool { return true })
	for _, snapshot := range snapshots {
		s := recoverFrom(t, rookery, snapshot, cluster.Java, want)
		wantNoMismatch(t, s)
		s.Kill()
	}
}

// recoverFrom starts kind on one snapshot of origin and its logs, which must give want.
func recoverFrom(t *testing.T, origin *cluster.Server, snapshot cluster.Snapshot, kind cluster.Kind, want zktest.Tree) *cluster.Server {
	s := origin.Clone()
	s.KeepOnly(snapshot)
	s.Start(kind)
	s.AwaitServing()
	if diff := s.ConnectAsSuper().Tree().Diff(want); diff != "" {
		t.Fatalf("%v, from %s:\n%s", s, snapshot.File, diff)
	}
	return s
}

// snapshotUnderLoad churns a tree until count finished snapshots suit, and returns the killed server and its tree.
func snapshotUnderLoad(t *testing.T, kind cluster.Kind, count int, suits func(*testing.T, cluster.Snapshot) bool) (*cluster.Server, zktest.Tree, []cluster.Snapshot) {
	s := cluster.Standalone(t, kind, cluster.Config{Settings: []string{"snapCount=1000", "forceSync=no"}})
	random := rand.New(rand.NewPCG(workload.Seed(t), 0))
	c := s.ConnectAsSuper()
	for parent := range churnParents {
		c.OK(zktest.Create(fmt.Sprint("/p", parent), nil, jute.Persistent))
	}
	// Ballast makes a snapshot last long enough for many txns to overlap it.
	for i := range 40 {
		c.Create(fmt.Sprintf("/p%d/ballast", i*churnParents/40), string(make([]byte, 50<<10)), jute.Persistent)
	}
	began := s.Status().Zxid
	var suitable []cluster.Snapshot
	provoke(t, "snapshots under load", func() bool {
		churn(t, s, random)
		snapshots := s.Snapshots(began)
		finished := snapshots[:max(0, len(snapshots)-1)]
		suitable = slices.DeleteFunc(finished, func(snapshot cluster.Snapshot) bool { return !suits(t, snapshot) })
		return len(suitable) >= count
	})
	tree := c.Tree()
	s.Kill()
	return s, tree, suitable[len(suitable)-count:]
}

const churnParents = 100

// churn has several sessions make, change and remove the same few znodes at once. Most then close.
func churn(t *testing.T, s *cluster.Server, random *rand.Rand) {
	path := func() string {
		return fmt.Sprintf("/p%d/%s", random.IntN(churnParents), []string{"a", "b", "c", "a/x", "a/y", "a/x/z"}[random.IntN(6)])
	}
	newACL := func() []jute.ACL {
		return append([]jute.ACL{{Perms: jute.PermRead, Scheme: "digest", ID: fmt.Sprint("user:", random.Int())}}, zktest.OpenACL...)
	}
	const sessions, rounds = 6, 40
	var clients []*zktest.Client
	var batches [sessions][]zktest.Request
	for i := range batches {
		clients = append(clients, s.Connect())
		for range rounds {
			data, again := fmt.Append(nil, random.Int()), path()
			batches[i] = append(batches[i],
				zktest.Create(path(), data, jute.Persistent),
				zktest.Create2(path(), data, newACL(), jute.CreateMode(random.IntN(2))),
				zktest.Delete(path(), jute.AnyVersion),
				zktest.SetData(path(), data, jute.AnyVersion),
				zktest.SetACL(path(), newACL(), jute.AnyVersion),
				zktest.Multi(zktest.Delete(again, jute.AnyVersion), zktest.Create(again, data, jute.Persistent),
					zktest.SetData(fmt.Sprint("/p", random.IntN(churnParents)), data, jute.AnyVersion)))
		}
		if i > 0 {
			batches[i] = append(batches[i], zktest.CloseSession())
		}
	}
	var group errgroup.Group
	for i, c := range clients {
		group.Go(func() error {
			defer c.Close()
			_, err := c.DoAll(batches[i]...)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

// isFuzzy reports whether Java applied txns while it wrote a snapshot. The last
// section names the zxid at which it ended.
func isFuzzy(t *testing.T, snapshot cluster.Snapshot) bool {
	const digestSection, seal = 20, 13
	content, err := os.ReadFile(snapshot.File)
	if err != nil {
		t.Fatal(err)
	}
	return jute.Zxid(binary.BigEndian.Uint64(content[len(content)-seal-digestSection:])) > snapshot.Zxid
}
