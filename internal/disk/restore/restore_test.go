package restore

import (
	"testing"
	"time"

	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/jute"
)

const server255 jute.SessionID = -1<<56 | 5

// backup is at epoch 9. Session 2 is missing from its list, as in a fuzzy snapshot.
func backup(options tree.Options) *tree.Tree {
	t := tree.New(options)
	apply := func(session jute.SessionID, op txn.Op) {
		op.ACL = tree.OpenACL.Encoded
		header := txn.Header{Session: session, Zxid: max(t.Zxid(), jute.NewZxid(9, 0)) + 1, Type: op.Type}
		t.Apply(&txn.Txn{Header: header, Ops: []txn.Op{op}}, new(tree.Effects))
	}
	apply(1, txn.Op{Type: jute.OpCreateSession})
	apply(server255, txn.Op{Type: jute.OpCreateSession})
	for session, path := range map[jute.SessionID]string{1: "/lock", 2: "/unlisted", server255: "/of255"} {
		apply(session, txn.Op{Type: jute.OpCreate, Path: []byte(path), Ephemeral: true})
	}
	apply(1, txn.Op{Type: jute.OpCreate, Path: []byte("/kept")})
	apply(1, txn.Op{Type: jute.OpCreateTTL, Path: []byte("/ttl"), TTLMillis: 1000})
	t.SetConfig([]byte("server.1=elsewhere:1:2"), 1, 1)
	return t
}

func TestRenewEndsEverySessionAndNothingElse(t *testing.T) {
	for _, extended := range []bool{false, true} {
		restored := backup(tree.Options{ExtendedTypes: extended})
		if err := Renew(restored, 0, 0, time.Now()); err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]bool{"/lock": false, "/unlisted": false, "/of255": false, "/kept": true, "/ttl": true} {
			if got := restored.Find([]byte(path)) != 0; got != want {
				t.Errorf("extended types %v: %s exists: %v", extended, path, got)
			}
		}
		if config := restored.Data(restored.Find([]byte(tree.ConfigPath))); restored.NumSessions() > 0 || len(config) > 0 {
			t.Errorf("%d sessions and the membership %q are left", restored.NumSessions(), config)
		}
	}
}

func TestRenewedEpochIsAboveAllBefore(t *testing.T) {
	tests := []struct {
		name        string
		now         time.Time
		known, want jute.Epoch
	}{
		{"the clock on fresh disks", clockStart.Add(time.Hour), 0, 3600},
		{"the disk's, if it is ahead of the clock", clockStart.Add(time.Hour), 4000, 4001},
		{"the backup's, with a clock that was never set", time.Unix(0, 0), 0, 10},
		{"none with a clock that would use up the epochs", clockStart.AddDate(100, 0, 0), 0, 9},
	}
	for _, tt := range tests {
		one, other := backup(tree.Options{}), backup(tree.Options{})
		err := Renew(one, tt.known, 1, tt.now)
		if refused := tt.want == 9; one.Zxid().Epoch() != tt.want || (err != nil) != refused {
			t.Errorf("%s: got %v, %v", tt.name, one.Zxid(), err)
		}
		if err := Renew(other, tt.known, 2, tt.now); err == nil && other.Zxid() == one.Zxid() {
			t.Errorf("%s: two tags share %v", tt.name, one.Zxid())
		}
	}
}
