package snapshot

import (
	"log/slog"
	"math/rand/v2"
	"testing"

	"rookery/internal/disk/storage"
	"rookery/internal/testing/memfs"
	"rookery/pipeline/message"
	"rookery/pipeline/shared"
)

// Under heavy writes the next snapshot is due as soon as the last has been written.
func TestPurgeComesBetweenSnapshotsThatAreDueBackToBack(t *testing.T) {
	const capacity, snapshots = 1 << 20, 3
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	logger, disk := slog.New(slog.DiscardHandler), memfs.New()
	disk.SetCapacity(capacity)
	filler, err := disk.Create("/filler")
	must(err)
	_, err = filler.WriteAt(make([]byte, capacity*4/5), 0)
	must(err)
	store, err := storage.Open(storage.Options{FS: disk, DataDir: "/data", Logger: logger})
	must(err)
	defer store.Close()

	state := shared.New(shared.Options{Logger: logger})
	worker := New(state, store, Options{SnapCount: 1, SnapRetainCount: 3, Random: rand.New(rand.NewPCG(1, 1)), Rest: func() {}})
	recovered, err := worker.Recover(0)
	must(err)

	for written := int64(0); written < snapshots; {
		contents, result := state.Tree.Write()
		contents.Tree = recovered.Tree
		contents.Logged.Txns += 2
		contents.Logged.Bytes += 2
		if state.TakeSnapshotTrigger(contents.Logged) {
			worker.Tell(message.SnapshotDue{})
		}
		state.Tree.EndWrite(result)

		var out Out
		progress := worker.Step(0, &out)
		figures := worker.Figures()
		if progress != message.More || figures.FailedSnapshots > 0 {
			t.Fatalf("the worker stopped after %d snapshots, of which %d failed", written, figures.FailedSnapshots)
		}
		written = figures.Snapshots.Count
	}
	if purges := worker.Figures().PurgesForSpace; purges < snapshots-1 {
		t.Errorf("%d snapshots were written on a volume that is short of space, with %d purges between them", snapshots, purges)
	}
}
