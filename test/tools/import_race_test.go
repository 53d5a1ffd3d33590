//go:build linux

package tools

import (
	"strings"
	"testing"

	"rookery/client"
	"rookery/internal/testing/zktest"
	"rookery/internal/tools/subtree"
	"rookery/jute"
	"rookery/test/internal/cluster"
)

func TestImportOverwritesNoWriteThatCameAfterItsComparison(t *testing.T) {
	t.Parallel()
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{})
	other := s.Connect()
	for _, path := range []string{"/app", "/app/set", "/app/created", "/app/created/child", "/app/replaced"} {
		other.Create(path, "exported", jute.Persistent)
	}
	file, err := subtree.Read(strings.NewReader(exported(t, s, "/app")), "")
	must(t, err)
	other.Set("/app/set", "seen")
	other.Create("/app/extra", "seen", jute.Persistent)
	other.Create("/app/lock", "seen", jute.Persistent)
	other.AllOK(zktest.Delete("/app/created/child", -1), zktest.Delete("/app/created", -1), zktest.Delete("/app/replaced", -1))
	other.Create("/app/replaced", "seen", jute.Persistent)
	plan, err := subtree.Compare(patient(t), connect(t, s.Addr, client.Options{}).Client, file, subtree.Options{Prune: true, MaxRequestBytes: 1000})
	must(t, err)

	other.Set("/app/set", "unseen")
	other.Set("/app/extra", "unseen")
	other.Create("/app/created", "unseen", jute.Persistent)
	other.OK(zktest.Delete("/app/replaced", -1))
	other.Create("/app/replaced", "unseen", jute.Persistent) // Its version is the one that was seen.
	other.OK(zktest.Delete("/app/lock", -1))
	other.Create("/app/lock", "unseen", jute.Ephemeral)
	var out strings.Builder
	err = plan.Apply(patient(t), &out, 10)
	if err == nil || strings.Count(out.String(), "another client has written there") != 5 {
		t.Errorf("the import gave %v and\n%s", err, &out)
	}
	for _, path := range []string{"/app/set", "/app/extra", "/app/lock", "/app/created", "/app/replaced"} {
		equal(t, other.Get(path), "unseen")
	}
	equal(t, other.Get("/app/created/child"), "exported")
}
