package datadir

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"rookery/internal/disk/rebuild"
	"rookery/internal/disk/restore"
	"rookery/internal/disk/storage"
	"rookery/internal/disk/vfs"
	"rookery/internal/model/txn"
	"rookery/jute"
)

// RepairOptions say what Repair makes.
type RepairOptions struct {
	// OutDir becomes a new dataDir. It must not exist. If it is empty, nothing is written.
	OutDir string
	// At is the zxid to go back to, or Newest.
	At jute.Zxid
}

// Repair finds the newest state that the files prove, writes what lies beyond it
// to out, and saves that state as a new dataDir.
func (s *Source) Repair(out io.Writer, options RepairOptions) (err error) {
	if s.Lone {
		return errors.New("a repair takes a data directory, not a single file")
	}
	if _, err := os.Lstat(options.OutDir); err == nil {
		return fmt.Errorf("%s exists already; a repair writes only to a new directory", options.OutDir)
	}
	kept, err := s.stateAt(options.At)
	if err != nil && options.At == Newest {
		kept, err = s.salvage(Newest)
	}
	if err != nil {
		return err
	}
	zxid := kept.Tree().Zxid()
	fmt.Fprintf(out, "Keeps everything through %v: %v.\n", zxid, describe(kept.Tree()))
	if err := digestProblem(kept); err != nil {
		fmt.Fprintf(out, "Warning: %v; --at can stop before that.\n", err)
	}
	if err := s.listLosses(out, zxid); err != nil {
		return err
	}
	if options.OutDir == "" {
		fmt.Fprintln(out, "Nothing was written. With --out DIR, this state becomes a new dataDir.")
		return nil
	}
	if err := s.save(kept, options.OutDir); err != nil {
		return err
	}
	fmt.Fprintf(out, "Wrote %s: that state as %v, with every session ended. The originals are unchanged.\n", options.OutDir, kept.Tree().Zxid())
	if s.IsMember() {
		fmt.Fprintf(out, "Stop every member, and run 'rookery restore %s zoo.cfg' on each.\n", options.OutDir)
	} else {
		fmt.Fprintln(out, "Make it the dataDir, with an empty dataLogDir if there is one.")
	}
	return nil
}

// listLosses accounts for all that the files show of the history after kept.
func (s *Source) listLosses(out io.Writer, kept jute.Zxid) error {
	losses := 0
	giveUp := func(format string, args ...any) {
		losses++
		fmt.Fprintf(out, "Gives up "+format+"\n", args...)
	}
	var intact span
	endRun := func() {
		if intact.count > 0 {
			giveUp("%v (intact: 'rookery data log --from %v' shows what they did)", intact, intact.first)
		}
		intact = span{}
	}
	missing := func(first, last jute.Zxid) {
		if first.Epoch() < last.Epoch() {
			giveUp("any txns of earlier epochs after %v (not readable in any log)", first-1)
			first = jute.NewZxid(last.Epoch(), 1)
		}
		if first <= last {
			giveUp("%v (not readable in any log)", span{first, last, int(last-first) + 1})
		}
	}
	// Only the next good record shows whether damage lies before kept or after it.
	var damage error
	reportDamage := func() {
		if damage != nil {
			endRun()
			giveUp("what is damaged at %v", damage)
		}
	}
	last := kept
	// A snapshot that the logs step over came from a leader, with txns that were never logged here.
	reportSnapshotsBefore := func(next jute.Zxid) {
		for _, file := range s.Snapshots {
			if last < file.Zxid && file.Zxid < next {
				endRun()
				giveUp("any txns after %v, through %v, that only %s holds", last, file.Zxid, file.Path)
			}
		}
	}
	err := s.scan(s.LogsAfter(kept), func(e entry) error {
		if e.txn == nil {
			if damage == nil && !e.Header {
				damage = e.damage()
			}
			return nil
		}
		if next := e.txn.Zxid; next > last {
			if next != last+1 {
				reportDamage()
			}
			if !txn.Follows(last, next) {
				endRun()
				missing(last+1, next-1)
			} else if next != last+1 {
				reportSnapshotsBefore(next)
			}
			intact.add(next)
			last = next
		}
		damage = nil
		return nil
	})
	if err != nil {
		return err
	}
	endRun()
	reportDamage()
	if s.Synced > last {
		missing(last+1, s.Synced)
		last = s.Synced
	}
	reportSnapshotsBefore(Newest)
	if len(s.Logs) == 0 {
		giveUp("any later txns. %s", noLogs)
	}
	if losses == 0 {
		fmt.Fprintln(out, "Gives up no txn.")
	}
	return nil
}

// save leaves out myid, so that no member starts on the result by mistake: its epoch would outrank the whole ensemble's.
func (s *Source) save(kept *rebuild.Tree, dir string) (err error) {
	known, err := s.LastEpoch()
	if err != nil {
		return err
	}
	if err := restore.Renew(kept.Tree(), known, uint64(kept.Tree().Zxid())^uint64(kept.Tree().Digest()), time.Now()); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o750); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()
	snapshot := storage.SnapshotPath(dir, kept.Tree().Zxid())
	inner := filepath.Dir(snapshot)
	if err := os.Mkdir(inner, 0o750); err != nil {
		return err
	}
	err = writeFile(snapshot, func(w io.Writer) error {
		return kept.Save(func(view storage.Snapshot) error { return storage.Export(w, view, s.Trailer) })
	})
	if err != nil || runtime.GOOS == "windows" { // Windows cannot sync a directory.
		return err
	}
	files := vfs.Tolerant(vfs.OS{}, func(string, ...any) {})
	return errors.Join(files.SyncDir(inner), files.SyncDir(dir), files.SyncDir(filepath.Join(dir, "..")))
}

func writeFile(path string, fill func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return errors.Join(fill(buffered), buffered.Flush(), file.Sync(), file.Close())
}
