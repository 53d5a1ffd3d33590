package replay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rookery/internal/model/txn"
	"rookery/internal/testing/soak"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/loadgen/internal/loadtest"
	"rookery/server"
)

func startRookery(t *testing.T, settings ...string) (address, dataDir string) {
	t.Helper()
	all := map[string]string{
		"clientPort": "0", "clientPortAddress": "127.0.0.1", "admin.enableServer": "false", "dataDir": t.TempDir(), "forceSync": "no", "preAllocSize": "64",
	}
	for pair := range slices.Chunk(settings, 2) {
		all[pair[0]] = pair[1]
	}
	s, err := server.Start(server.Options{Settings: all, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s.Addr(), all["dataDir"]
}

// writeHistory has several sessions make every kind of write on a few paths, so that most depend on another
// session's. It returns the tree at the end, and a zxid half way. The sessions stay open.
func writeHistory(t *testing.T, address string, writes int) (_ zktest.Tree, halfWay jute.Zxid) {
	t.Helper()
	const seed = 1
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, seed))
	var clients [6]*zktest.Client
	for i := range clients {
		clients[i] = zktest.Connect(t, address)
	}
	write := func() zktest.Request {
		path := ""
		for range 1 + random.IntN(3) {
			path += "/" + string(rune('a'+random.IntN(3)))
		}
		data := fmt.Append(nil, random.Uint32())
		switch random.IntN(10) {
		case 0, 1, 2:
			return zktest.Create(path, data, jute.Persistent)
		case 3:
			return zktest.Create(path, nil, []jute.CreateMode{jute.Ephemeral, jute.EphemeralSequential}[random.IntN(2)])
		case 4, 5, 6:
			return zktest.SetData(path, data, -1)
		}
		return zktest.Delete(path, -1)
	}
	clients[0].Set("/", "the root has a value too")
	clients[0].AllOK(zktest.CreateContainer("/box", nil), zktest.Create("/box/kept-", nil, jute.PersistentSequential), zktest.SetACL("/box", zktest.OpenACL, -1))
	for n := range writes {
		i := random.IntN(len(clients))
		switch random.IntN(40) {
		case 0:
			clients[i].OK(zktest.CloseSession())
			clients[i] = zktest.Connect(t, address)
		case 1, 2, 3, 4, 5, 6:
			clients[i].Call(zktest.Multi(zktest.Check("/box", 0), write(), write()))
		default:
			if reply := clients[i].Call(write()); n < writes/2 {
				halfWay = reply.Zxid
			}
		}
	}
	clients[0].Create("/held", "by a session that is still open", jute.Ephemeral)
	return clients[0].Tree(), halfWay
}

// below returns the values under a root, and which znodes are ephemeral, by their paths from that root.
func below(tree zktest.Tree, root string) zktest.Tree {
	part := zktest.Tree{}
	for path, node := range tree {
		if rest, found := strings.CutPrefix(path, root); found && !isServersOwn([]byte(rest)) {
			part[cmp.Or(rest, "/")] = zktest.Node{Data: node.Data, Stat: jute.Stat{EphemeralOwner: min(node.Stat.EphemeralOwner&math.MaxInt64, 1)}}
		}
	}
	return part
}

// wantReplayed looks at the copy just before its sessions end, and sees that nothing is left after that.
func wantReplayed(t *testing.T, options Options, want zktest.Tree) *Result {
	t.Helper()
	var atEnd zktest.Tree
	options.Progress = func(line string) {
		if strings.HasPrefix(line, "The copy has") {
			atEnd = zktest.Connect(t, strings.Split(options.Servers, ",")[0]).Tree()
		}
	}
	result, err := Run(t.Context(), options)
	if err != nil {
		t.Fatalf("%v\n%v", err, result)
	}
	if diff := below(atEnd, result.Root).Diff(below(want, "")); diff != "" || result.Errors > 0 {
		t.Errorf("the copy differs:\n%s\n%v", diff, result)
	}
	if zktest.Connect(t, options.Servers).Has(result.Root) {
		t.Errorf("%s is left behind", result.Root)
	}
	return result
}

func TestAReplayEndsAsItsLogDoes(t *testing.T) {
	t.Parallel()
	source, dataDir := startRookery(t, "snapCount", "500")
	want, halfWay := writeHistory(t, source, soak.Size(2000, 50_000))
	target, _ := startRookery(t)
	whole := wantReplayed(t, Options{Servers: target, DataDir: dataDir}, want)
	for _, name := range []string{"connect", "close", "create", "delete", "set", "setACL", "multi", "refused"} {
		if whole.PerOperation[name].Ops == 0 {
			t.Errorf("no %s in\n%v", name, whole)
		}
	}
	loadtest.WantShown(t, whole.Run, "refused")
	if half := wantReplayed(t, Options{Servers: target, DataDir: dataDir, From: halfWay, Speed: 20}, want); half.Ops >= whole.Ops {
		t.Errorf("%d operations from half way, and %d from the start", half.Ops, whole.Ops)
	}
	first, err := Run(t.Context(), Options{Servers: target, DataDir: dataDir, To: halfWay, Keep: true})
	if err != nil || first.Ops != int64(halfWay) || !zktest.Connect(t, target).Has(first.Root+"/box") {
		t.Errorf("up to %v: %v\n%v", halfWay, err, first)
	}
}

func TestACopyThatDiffersIsReported(t *testing.T) {
	t.Parallel()
	source, dataDir := startRookery(t)
	zktest.Connect(t, source).Create("/a", "logged", jute.Persistent)
	target, _ := startRookery(t)
	var root string
	result, err := Run(t.Context(), Options{Servers: target, DataDir: dataDir, Progress: func(line string) {
		if _, after, found := strings.Cut(line, "znodes to "); found {
			root = after
		} else if line == "Playing" {
			zktest.Connect(t, target).Create(root+"/a", "another's", jute.Persistent)
		}
	}})
	loadtest.WantError(t, err, `"/a" has another value`)
	if result == nil || result.ErrorsByCode["NodeExists"] != 1 {
		t.Errorf("got %v", result)
	}
}

func TestGuardedValuesAreNotCopiedInTheOpen(t *testing.T) {
	t.Parallel()
	source, dataDir := startRookery(t)
	owner := []jute.ACL{{Perms: jute.PermAll, Scheme: "digest", ID: zktest.DigestID("app:secret")}}
	zktest.Connect(t, source).OK(zktest.Create2("/key", []byte("secret"), owner, jute.Persistent))
	target, _ := startRookery(t)
	options := Options{Servers: target, DataDir: dataDir, Keep: true}
	_, err := Run(t.Context(), options)
	loadtest.WantError(t, err, "give --digest")
	options.Digest = "bench:other"
	result, err := Run(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	zktest.Connect(t, target).Want(jute.NoAuth, zktest.GetData(result.Root+"/key", false))
}

func TestALogWithAHoleIsRefused(t *testing.T) {
	t.Parallel()
	source, dataDir := startRookery(t)
	client := zktest.Connect(t, source)
	for _, path := range []string{"/before", "/spoilt", "/after"} {
		client.Create(path, "", jute.Persistent)
	}
	copied := t.TempDir()
	err := os.CopyFS(copied, os.DirFS(filepath.Join(dataDir, "version-2")))
	log, readErr := os.ReadFile(filepath.Join(copied, "log.1"))
	if err := errors.Join(err, readErr, os.WriteFile(filepath.Join(copied, "log.1"), bytes.Replace(log, []byte("spoilt"), []byte("spoiLt"), 1), 0o600)); err != nil {
		t.Fatal(err)
	}
	_, err = Run(t.Context(), Options{Servers: source, DataDir: copied})
	loadtest.WantError(t, err, "txns are missing between 0x2 and 0x4")
	loadtest.WantError(t, err, "--to 0x2")
	if _, err := Run(t.Context(), Options{Servers: source, DataDir: copied, To: 2}); err != nil {
		t.Errorf("up to the hole: %v", err)
	}
}

func TestTheLogsClockNeverGoesBack(t *testing.T) {
	var clock logClock
	var got []time.Duration
	for _, millis := range []int64{9000, 9010, 9005, 9010, 9020, 1000, 1005} {
		got = append(got, clock.advance(&txn.Txn{Header: txn.Header{Time: millis}})/time.Millisecond)
	}
	if want := []time.Duration{0, 10, 10, 10, 20, 20, 25}; !slices.Equal(got, want) {
		t.Errorf("got %d; want %d", got, want)
	}
}
