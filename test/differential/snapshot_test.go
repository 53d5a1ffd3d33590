//go:build linux && interop

package differential

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

func TestEachKindReadsBothKindsCompressedSnapshots(t *testing.T) {
	t.Parallel()
	seed := workload.Seed(t)
	for method, magic := range map[string]string{"gz": "\x1f\x8b", "snappy": "\x82SNAPPY\x00"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			p := newPair(t, layouts[0], cluster.Config{
				Settings:   []string{"forceSync=no", "snapCount=300", "extendedTypesEnabled=true", "snapshot.compression.method=" + method},
				Properties: []string{noSweep},
			})
			admin := &twin{name: "admin"}
			p.connect(admin, zktest.Options{Timeout: 10 * zktest.Patience})
			g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), profile: profile{acls: true}, root: "/random"}
			// The large node spans several blocks of either format.
			p.do(admin, zktest.Auth("digest", cluster.SuperCredentials))
			p.do(admin, zktest.Create(g.root, nil, jute.Persistent), zktest.Create("/large", []byte(strings.Repeat("large", 100_000)), jute.Persistent))
			for range 500 {
				p.do(admin, g.write())
			}
			p.compareTrees(admin)

			for _, writer := range []*side{p.rookery, p.java} {
				want := writer.ConnectAsSuper().Tree()
				snapshot := writer.ForceSnapshot()
				writer.Kill()
				content, err := os.ReadFile(snapshot.File)
				if filepath.Ext(snapshot.File) != "."+method || !strings.HasPrefix(string(content), magic) {
					t.Fatalf("%v wrote %s, which starts with %.8q: %v", writer, snapshot.File, content, err)
				}
				writer.KeepOnly(snapshot)
				for _, kind := range []cluster.Kind{cluster.Rookery, cluster.Java} {
					wantTreeFromSnapshot(t, writer.Clone(), kind, want)
				}
			}
		})
	}
}

// wantTreeFromSnapshot starts s with only the file's name to tell the method. Neither kind starts on logs alone.
func wantTreeFromSnapshot(t *testing.T, s *cluster.Server, kind cluster.Kind, want zktest.Tree) {
	s.Config.Settings = []string{"extendedTypesEnabled=true"}
	s.Start(kind)
	s.AwaitServing()
	if diff := s.ConnectAsSuper().Tree().Diff(want); diff != "" {
		t.Errorf("%v reads another tree than was written:\n%s", s, diff)
	}
	s.Kill()
}
