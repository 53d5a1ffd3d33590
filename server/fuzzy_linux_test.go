package server

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"rookery/internal/config"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/replication"
	"rookery/internal/testing/memfs"
	"rookery/internal/testing/zktest"
	"rookery/jute"
	"rookery/pipeline"
	"rookery/reactor/epoll"
)

// learner is a member's pipeline, with the test in the place of its leader.
type learner struct {
	replication.Replica
	t    *testing.T
	disk *memfs.FS
	log  *logBuffer
}

func openLearner(t *testing.T, disk *memfs.FS) *learner {
	l := &learner{t: t, disk: disk, log: new(logBuffer)}
	c := readSettings(t, nil)
	c.Ensemble = new(config.Ensemble)
	p, err := pipeline.Open(pipeline.Options{Config: c, FS: disk, Logger: slog.New(slog.NewTextHandler(l.log, nil)), OnFatal: func(err error) { t.Error(err) }})
	l.must(err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	l.must(err)
	ports, err := epoll.Start(p.Reactors(), epoll.Options{Listener: listener, Logger: slog.New(slog.DiscardHandler)})
	l.must(err)
	t.Cleanup(func() {
		p.Stop()
		ports.Close()
		l.must(p.Close())
	})
	l.Replica = p.Replica()
	return l
}

func (l *learner) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// leadersTxns has a create for each zxid from 1, and the leader's tree after the last.
func leadersTxns(last jute.Zxid) (payloads map[jute.Zxid][]byte, after *tree.Tree) {
	payloads, after = map[jute.Zxid][]byte{}, tree.New(tree.Options{})
	for zxid := jute.Zxid(1); zxid <= last; zxid++ {
		op := txn.Op{Type: jute.OpCreate, Path: fmt.Append(nil, "/", zxid), ACL: tree.OpenACL.Encoded, Version: int32(zxid)}
		x := txn.Txn{Header: txn.Header{Session: 1, Zxid: zxid, Type: op.Type}, Ops: []txn.Op{op}}
		after.Apply(&x, new(tree.Effects))
		payloads[zxid] = txn.AppendDigest(op.Append(x.Append(nil)), after.Digest())
	}
	return payloads, after
}

// snap sends the tree as of end under an earlier zxid.
func (l *learner) snap(named, end jute.Zxid) {
	_, leaders := leadersTxns(end)
	view, sent := leaders.View(), new(bytes.Buffer)
	defer view.Close()
	_, err := view.WriteTo(sent)
	install, receiveErr := l.Receive(named, bufio.NewReader(sent))
	l.must(errors.Join(err, receiveErr))
	l.must(install())
}

// commit sends txns, with a wrong digest in the one named.
func (l *learner) commit(first, last, wrong jute.Zxid) {
	payloads, _ := leadersTxns(last)
	batch := txn.NewBatch()
	for zxid := first; zxid <= last; zxid++ {
		if payload := payloads[zxid]; zxid == wrong {
			payload[len(payload)-1]++
		}
		batch.Add(zxid, payloads[zxid])
	}
	l.Append(batch)
	l.Commit(last)
	l.must(l.Flush())
}

func (l *learner) wantMismatches(want int) {
	l.t.Helper()
	if got := strings.Count(l.log.String(), "digest mismatch"); got != want {
		l.t.Fatalf("%d digest mismatches, want %d:\n%s", got, want, l.log)
	}
}

type noUplink struct{ replication.Uplink }

func TestACrashAfterAFuzzySnapRaisesNoAlarmButARealMismatchDoes(t *testing.T) {
	l := openLearner(t, memfs.New())
	l.snap(2, 6)
	l.commit(3, 4, 0)

	l = openLearner(t, l.disk.Crash(0)) // In the middle of the sync.
	l.commit(5, 7, 0)
	l.disk.SetHook(func(op memfs.Op) error {
		if strings.Contains(op.Path, "unfinished.") {
			return errors.New("the exact snapshot is never finished")
		}
		return nil
	})
	l.Follow(false, replication.Tracing{}, noUplink{})
	zktest.WaitFor(t, "the exact snapshot to fail", func() bool { return strings.Contains(l.log.String(), "never finished") })
	l.wantMismatches(0)
	openLearner(t, l.disk.Crash(0)).wantMismatches(0)

	l.commit(8, 9, 8)
	l.wantMismatches(1)
	openLearner(t, l.disk.Crash(0)).wantMismatches(1)
}

func TestAMismatchWithinASyncIsReportedOnceTheTxnsHaveCaughtUp(t *testing.T) {
	l := openLearner(t, memfs.New())
	l.snap(2, 4)
	l.commit(3, 6, 6)
	l.wantMismatches(1)
}
