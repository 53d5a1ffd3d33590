package server

import (
	"errors"
	"net/http"
	"testing"

	"rookery/internal/testing/zktest"
	"rookery/jute"
)

func TestARestoreEndsEverySessionAndKeepsZxidsRising(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	holder := f.connect()
	holder.Create("/old-lock", "", jute.Ephemeral)
	backup := []byte(f.wantHTTP(http.StatusOK, "/commands/snapshot", superLogin, nil).body)
	fence := holder.OK(zktest.Create("/lock", nil, jute.Ephemeral)).Zxid
	newer := f.connect()

	f.wantHTTP(http.StatusOK, "/commands/restore", superLogin, backup)
	rival := f.connect()
	if rival.Has("/old-lock") {
		t.Error("an ephemeral outlived the restore")
	}
	if next := rival.OK(zktest.Create("/lock", nil, jute.Ephemeral)).Zxid; next.Epoch() <= fence.Epoch() {
		t.Errorf("the lock was held at %v, and is now taken at %v", fence, next)
	}
	for _, c := range []*zktest.Client{holder, newer} {
		c.WantClosed()
		if _, err := zktest.Dial(f.Addr(), c.Resume()); !errors.Is(err, zktest.ErrSessionExpired) {
			t.Errorf("an earlier session was told %v", err)
		}
	}
	if aside := namesIn(t, f.disk, "/data", "replaced."); len(aside) != 1 {
		t.Errorf("the old files are in %q", aside)
	}
}
