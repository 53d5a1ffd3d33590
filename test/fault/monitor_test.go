//go:build linux

package fault

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/test/internal/cluster"
	"rookery/test/internal/workload"
)

// startWithAdminServer returns a function that runs a command as the super user. With a body it posts.
func startWithAdminServer(t *testing.T) (*cluster.Server, func(command string, body []byte) (http.Header, []byte)) {
	port := cluster.SparePort(t)
	s := cluster.Standalone(t, cluster.Rookery, cluster.Config{Settings: []string{
		"admin.enableServer=true", "admin.serverAddress=127.0.0.1", fmt.Sprint("admin.serverPort=", port), "rookery.reactors=2",
	}})
	return s, func(command string, body []byte) (http.Header, []byte) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d/commands/%s", port, command), bytes.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		if body != nil {
			request.Method = http.MethodPost
		}
		request.Header.Set("Authorization", "digest "+cluster.SuperCredentials)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s, %v: %.300q", command, response.Status, err, answer)
		}
		return response.Header, answer
	}
}

// The tree to compare with is the source's own log, replayed as far as the snapshot's zxid.
func TestSnapshotTakenUnderLoadRestoresToAnEqualTree(t *testing.T) {
	t.Parallel()
	source, onSource := startWithAdminServer(t)
	var creates []zktest.Request
	for i := range 2000 {
		creates = append(creates, zktest.Create(fmt.Sprint("/bulk", i), make([]byte, 1000), jute.Persistent))
	}
	source.Connect().AllOK(creates...)
	load := workload.Start(t, []string{source.Addr}, 0)
	load.AwaitProgress()
	header, file := onSource("snapshot", nil)
	load.AwaitProgress()
	load.Stop()
	var zxid jute.Zxid
	if _, err := fmt.Sscan(header.Get("last_zxid"), &zxid); err != nil || zxid >= source.Status().Zxid {
		t.Fatalf("the snapshot is at %q, and the load ended at %v", header.Get("last_zxid"), source.Status().Zxid)
	}
	source.Stop()
	cutHistory(t, source.DataDir, zxid)
	source.Start(cluster.Rookery)
	source.AwaitServing()
	want := source.ConnectAsSuper().Tree()

	t.Run("over HTTP, into a server under load", func(t *testing.T) {
		target, onTarget := startWithAdminServer(t)
		writer, done := target.Connect(), make(chan struct{})
		writer.Create("/replaced", "", jute.Persistent)
		go func() {
			defer close(done)
			for err := error(nil); err == nil; {
				_, err = writer.Do(zktest.SetData("/replaced", nil, -1))
			}
		}()
		onTarget("restore", file)
		<-done
		for _, when := range []string{"at once", "after a crash"} {
			got := target.ConnectAsSuper().Tree()
			if diff := got.Diff(want.Restored(got)); diff != "" {
				t.Errorf("%s:\n%s", when, diff)
			}
			target.Kill()
			target.Start(cluster.Rookery)
			target.AwaitServing()
		}
	})
	t.Run("as a file, into an ensemble", func(t *testing.T) {
		e := cluster.NewPeers(t, 3, 0, cluster.Config{})
		for _, s := range e.Servers {
			dir := filepath.Join(s.DataDir, "version-2")
			name := filepath.Join(dir, "snapshot."+strings.TrimPrefix(header.Get("last_zxid"), "0x"))
			if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(name, file, 0o600)); err != nil {
				t.Fatal(err)
			}
			s.Start(cluster.Rookery)
		}
		if diff := e.Tree().Diff(want); diff != "" {
			t.Error(diff)
		}
	})
}

// cutHistory drops a stopped server's txns above zxid.
func cutHistory(t *testing.T, dataDir string, zxid jute.Zxid) {
	store, err := storage.Open(storage.Options{DataDir: dataDir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(store.Recover(noState{}), store.Truncate(zxid), store.Close()); err != nil {
		t.Fatal(err)
	}
}

// noState recovers a store and keeps nothing.
type noState struct{ storage.State }

func (noState) Reset()                            {}
func (noState) Replay([]byte, bool) error         { return nil }
func (noState) CheckDigest(jute.Zxid, txn.Digest) {}

func (noState) Load(zxid jute.Zxid, sections *bufio.Reader) error {
	_, err := tree.Load(tree.Options{}, zxid, sections)
	return err
}
