//go:build linux

package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/client"
	"rookery/test/internal/cluster"
)

func flipByteOf(t *testing.T, file, marker string) bool {
	content, err := os.ReadFile(file)
	must(t, err)
	at := bytes.Index(content, []byte(marker))
	if at >= 0 {
		content[at] ^= 1
		must(t, os.WriteFile(file, content, 0o600))
	}
	return at >= 0
}

func TestDataTool(t *testing.T) { testDataTool(t, cluster.Rookery) }

func testDataTool(t *testing.T, kind cluster.Kind) {
	t.Parallel()
	s := cluster.Standalone(t, kind, cluster.Config{Settings: []string{"snapCount=200"}})
	ctx, c := patient(t), connect(t, s.Addr, client.Options{})
	c.create("/many", "/big", "/story")
	c.set("/big", strings.Repeat("x", 5000))
	var creates []client.Op
	for i := range 500 {
		creates = append(creates, client.CreateOp(fmt.Sprint("/many/", i), []byte("v"), client.CreateOptions{}))
	}
	_, err := c.Pipeline(ctx, creates...)
	must(t, err)
	snapshot := s.ForceSnapshot()
	// The story is told in a run of its own, so that no snapshot holds it or is half written.
	s.Stop()
	s.KeepOnly(snapshot)
	s.Config.Settings = nil
	s.Start(kind)
	s.AwaitServing()
	c = connect(t, s.Addr, client.Options{})
	story, err := c.Pipeline(ctx,
		client.SetOp("/story", []byte("beginning"), 0), client.SetOp("/story", []byte("middle"), 1), client.SetOp("/story", []byte("end"), 2))
	must(t, err)
	beginning, middle, end := story[0].Stat.Mzxid.String(), story[1].Stat.Mzxid.String(), story[2].Stat.Mzxid.String()
	s.Kill()

	dir := s.DataDir
	rookery(t, "data", "verify", dir).want(t, 0, "a server would start at "+end+" with 507 znodes")
	rookery(t, "data", "log", dir, "--under", "/story", "--data").want(t, 0, `create "/story"`, `setData "/story" 6 B "middle"`)
	var logged struct{ Zxid, Type string }
	must(t, json.Unmarshal([]byte(rookery(t, "data", "log", dir, "--from", middle, "--to", middle, "--json").stdout), &logged))
	equal(t, logged.Zxid+" "+logged.Type, middle+" setData")
	rookery(t, "data", "tree", dir, "/story", "--at", middle, "--data").want(t, 0, middle+`  /story "middle"`)
	rookery(t, "data", "tree", snapshot.File, "--depth", "1").want(t, 0, " /many\n", " /zookeeper\n")
	equal(t, rookery(t, "data", "largest", dir, "--count", "2", "--json").stdout,
		`{"path":"/","bytes":5503,"znodes":507}`+"\n"+`{"path":"/big","bytes":5000,"znodes":1}`+"\n")
	rookery(t, "data", "largest", dir, "--count", "2", "--by-znodes").want(t, 0, "501  /many\n")

	for _, file := range s.Files("log.*") {
		if flipByteOf(t, file, "middle") {
			rookery(t, "data", "verify", file).want(t, 1, "BAD  "+file, "wrong checksum")
		}
	}
	rookery(t, "data", "verify", dir).want(t, 1, "a server would refuse to start")
	repaired := cluster.NewServer(t, cluster.Config{})
	must(t, os.Remove(repaired.DataDir))
	rookery(t, "data", "repair", dir, "--out", repaired.DataDir).want(t, 0,
		"Keeps everything through "+beginning, "Gives up txn "+middle+" (not readable", "Gives up txn "+end+" (intact")
	repaired.Start(kind)
	repaired.AwaitServing()
	c = connect(t, repaired.Addr, client.Options{})
	equal(t, c.get("/story", nil), "beginning")
	equal(t, len(c.children("/many", nil)), 500)

	flipByteOf(t, snapshot.File, "/many/250")
	rookery(t, "data", "verify", dir).want(t, 1, "BAD  "+snapshot.File)
	rookery(t, "data", "verify", filepath.Join(dir, "missing")).want(t, 1, "no such file")
}
