//go:build interop && linux

package replay

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/internal/tools/datadir"
	"rookery/jute"
	"rookery/loadgen/cluster"
)

func TestALogThatJavaWroteReplaysToItsEnd(t *testing.T) {
	// Without digests, a snapshot does not say where it ends, as before 3.6.
	for _, digests := range []string{"true", "false"} {
		t.Run("digests "+digests, func(t *testing.T) {
			t.Parallel()
			java, err := cluster.Start(t.Context(), cluster.Config{Size: 1, Dir: "/var/tmp", Command: []string{
				"java", "-XX:TieredStopAtLevel=1", "-Dzookeeper.snapCount=300", "-Dzookeeper.forceSync=no", "-Dzookeeper.preAllocSize=64", "-Dzookeeper.digest.enabled=" + digests,
				"-cp", "/usr/share/java/zookeeper.jar", "org.apache.zookeeper.server.quorum.QuorumPeerMain",
			}})
			if err != nil {
				t.Fatal(err)
			}
			defer java.Close()
			var filler []zktest.Request // It makes a snapshot last long enough to be fuzzy.
			for i := range 100 {
				filler = append(filler, zktest.Create(fmt.Sprint("/filler", i), make([]byte, 10_000), jute.Persistent))
			}
			zktest.Connect(t, java.Addresses[0]).AllOK(filler...)
			want, _ := writeHistory(t, java.Addresses[0], soak.Size(800, 20_000))
			files := t.TempDir()
			if err := os.CopyFS(files, os.DirFS(filepath.Join(java.Dir(0), "data", "version-2"))); err != nil {
				t.Fatal(err)
			}
			wantReplayed(t, Options{Servers: java.Addresses[0], DataDir: files}, want)

			rookery, _ := startRookery(t)
			source, err := datadir.Open(t.Context(), datadir.Options{Path: files})
			if err != nil || len(source.Snapshots) < 3 {
				t.Fatalf("want several snapshots: %v", err)
			}
			// The newest may have no txn after it.
			for _, snapshot := range source.Snapshots[:min(len(source.Snapshots)-1, soak.Size(3, 20))] {
				wantReplayed(t, Options{Servers: rookery, DataDir: files, From: snapshot.Zxid + 1}, want)
			}
		})
	}
}
