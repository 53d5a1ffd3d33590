package storage

import (
	"fmt"
	"hash/crc32"

	"rookery/jute"
)

// repeats skips the txns that one log holds twice. Java before 3.9.3 can report less to a leader than it has logged,
// and then logs the difference once more. The thread that writes the first copies may still be running, so first and
// second copies can alternate.
type repeats struct {
	walk *walk
	log  *scanner
	run  repeatRun // Not yet compared with the first copies.
}

// repeatRun is adjacent records with consecutive zxids.
type repeatRun struct {
	offset      int64 // It is 0 if there are none.
	first, last jute.Zxid
	sum         uint32 // Of those after the snapshot.
}

// add takes the scanner's record, whose zxid the walk has passed.
func (r *repeats) add(zxid jute.Zxid, payload []byte) error {
	if zxid != r.run.last+1 {
		if err := r.endRun(); err != nil {
			return err
		}
	}
	if r.run.offset == 0 {
		r.run = repeatRun{offset: r.log.start, first: zxid}
	}
	r.run.last = zxid
	r.walk.repeated++
	if zxid > r.walk.from.zxid {
		r.run.sum = crc32.Update(r.run.sum, crc32.IEEETable, payload)
	}
	return nil
}

// resume is called at each txn that is not a repeat, and checks the repeats before it.
func (r *repeats) resume(next jute.Zxid) error {
	if r.run.offset == 0 {
		return nil
	}
	return r.end(next == r.walk.last()+1)
}

// end is called after the last repeat. If a new leader sent only some of the txns again, it did not have the rest, and
// those may never have been committed. They are accepted only if confirmed is true, which means that the history goes
// on from them.
func (r *repeats) end(confirmed bool) error {
	run, last := r.run, r.walk.last()
	if err := r.endRun(); err != nil || confirmed || run.offset == 0 || run.last == last {
		return err
	}
	return r.log.damage(run.offset, fmt.Errorf("the log goes back, and leaves out the txns after %v, through %v, which may never have been committed", run.last, last))
}

// endRun checks that the repeated txns are byte for byte the same as their first copies.
func (r *repeats) endRun() error {
	run, w := r.run, r.walk
	if run.offset == 0 {
		return nil
	}
	r.run = repeatRun{}
	var sum uint32
	walked := &Store{fs: w.store.fs, logDir: w.store.logDir, catalog: w.catalog, readers: map[*logReader]struct{}{}}
	err := walked.ReadLog(max(run.first-1, w.from.zxid), run.last, func(_ jute.Zxid, payload []byte) error {
		sum = crc32.Update(sum, crc32.IEEETable, payload)
		return nil
	})
	if err == nil && sum != run.sum {
		return r.log.damage(run.offset, fmt.Errorf("the log goes back to %v, and its txns through %v differ from the earlier ones", run.first, run.last))
	}
	return err
}
