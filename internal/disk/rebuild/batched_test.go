package rebuild_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/storage"
	"rookery/internal/model/tree"
	"rookery/internal/testing/soak"
	"rookery/jute"
)

// flawedLog fills several batches. It has new epochs, and may have lost txns, a txn cut short, and one larger than a batch.
func flawedLog(seed uint64) [][]byte {
	random := rand.New(rand.NewPCG(seed, 0))
	var txns []created
	for zxid := jute.Zxid(1); len(txns) < 4000; zxid++ {
		if len(txns) > 0 && random.IntN(1500) == 0 {
			zxid, txns[len(txns)-1].lost = jute.NewZxid(zxid.Epoch()+1, 1), random.IntN(3) == 0
		}
		padding := random.IntN(600)
		if random.IntN(3000) == 0 {
			padding = 300 << 10
		}
		txns = append(txns, created{zxid: zxid, path: fmt.Sprint("/", len(txns), strings.Repeat("x", padding))})
		if random.IntN(8000) == 0 {
			txns = append(txns, created{zxid: zxid, path: fmt.Sprint("/lost", len(txns)), lost: true})
		}
	}
	payloads := logOf(txns)
	// Without its digest, a txn leaves the proof of a loss to a later one.
	for i, payload := range payloads {
		if random.IntN(2) == 0 {
			payloads[i] = payload[:len(payload)-12]
		}
	}
	if i := random.IntN(5 * len(payloads)); i < len(payloads) {
		payloads[i] = payloads[i][:40]
	}
	return payloads
}

// replayAll lends each payload only for the call, and returns where it stopped.
func replayAll(state storage.State, payloads [][]byte) string {
	var lent []byte
	for i, payload := range payloads {
		lent = append(lent[:0], payload...)
		if err := state.Replay(lent, true); err != nil {
			return fmt.Sprint(i, ": ", err)
		}
		clear(lent)
	}
	return "whole"
}

func TestBatchesChangeNoOutcome(t *testing.T) {
	var outcomes []string
	for seed := range soak.Size[uint64](8, 100) {
		var got, want []rebuild.Mismatch
		payloads := flawedLog(seed)
		exact := rebuild.New(tree.Options{}, func(m rebuild.Mismatch) { want = append(want, m) })
		batched := rebuild.NewBatched(tree.Options{}, func(m rebuild.Mismatch) { got = append(got, m) })
		gotEnd, wantEnd := replayAll(batched, payloads), replayAll(exact, payloads)
		finished := batched.Finish()
		if gotEnd != wantEnd || !slices.Equal(got, want) || finished.Counts() != exact.Counts() || finished.Tree().Digest() != exact.Tree().Digest() {
			t.Fatalf("seed %d: ended with %q and %+v; want %q and %+v", seed, gotEnd, finished.Counts(), wantEnd, exact.Counts())
		}
		outcomes = append(outcomes, fmt.Sprint(wantEnd, " mismatches:", len(want) > 0))
	}
	for _, kind := range []string{"whole mismatches:false", "mismatches:true", "txns are missing", "of type"} {
		if !strings.Contains(strings.Join(outcomes, "\n"), kind) {
			t.Errorf("no seed ended with %q: %q", kind, outcomes)
		}
	}
}
