package datadir

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"rookery/internal/disk/storage"
	"rookery/internal/model/txn"
	"rookery/jute"
)

const noLogs = "There are no txn logs here. If the server has a dataLogDir, name it with --log-dir."

type verifier struct {
	*Source
	out      io.Writer
	problems int
	last     jute.Zxid // The newest txn seen in the logs, or the oldest snapshot's.
	broken   bool      // A flaw follows last, and explains a gap.
}

// Verify reads every byte of every file, and then rebuilds the tree as a
// starting server would. It writes what it finds, and fails if anything is wrong.
func (s *Source) Verify(out io.Writer) error {
	v := &verifier{Source: s, out: out}
	for _, file := range s.Snapshots {
		v.snapshot(file)
	}
	for _, file := range s.Logs {
		v.log(file)
	}
	if !s.Lone {
		v.start()
	}
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if v.problems > 0 {
		return fmt.Errorf("problems found: %d", v.problems)
	}
	return nil
}

func (v *verifier) ok(format string, args ...any) { fmt.Fprintf(v.out, "ok   "+format+"\n", args...) }

func (v *verifier) report(err error) {
	if err != nil && v.ctx.Err() == nil {
		v.problems++
		fmt.Fprintf(v.out, "BAD  %v\n", err)
	}
}

func (v *verifier) snapshot(file storage.File) {
	loaded := newState()
	info, err := v.ReadSnapshot(file, loaded.Load)
	if err == nil && info.HasDigest && info.End == file.Zxid && loaded.Tree().Digest() != info.Digest {
		// It may hold part of the next txn.
		err = cmp.Or(v.advance(loaded, info, info.End+1, nil), digestProblem(loaded))
	}
	if err != nil {
		v.report(fmt.Errorf("%s: %w", file.Path, err))
		return
	}
	v.ok("%s: %v", file.Path, describe(loaded.Tree()))
}

func (v *verifier) log(file storage.File) {
	var txns span
	before, repeated := v.problems, 0
	err := v.scan([]storage.File{file}, func(e entry) error {
		if e.txn == nil {
			v.report(e.damage())
			v.broken = v.broken || (!e.Header && !e.Torn)
			return nil
		}
		zxid := e.txn.Zxid
		if txns.count > 0 && zxid <= txns.last {
			repeated++ // Whether they do harm shows when the tree is rebuilt.
			return nil
		}
		switch {
		case v.broken:
		case txns.count == 0 && file.Zxid != 0 && zxid != file.Zxid:
			v.report(fmt.Errorf("%s: the first txn is %v, which is not the file's name", file.Path, zxid))
		case zxid == v.last && txn.MayBorrowZxid(e.Payload):
		case v.isGap(zxid):
			v.report(fmt.Errorf("%s, offset %d: txn %v cannot follow %v, and no snapshot lies between", file.Path, e.Offset, zxid, v.last))
		}
		v.last, v.broken = zxid, false
		txns.add(zxid)
		return nil
	})
	v.report(err)
	switch {
	case v.problems > before || err != nil:
	case repeated > 0:
		v.ok("%s: %v, and %d logged again", file.Path, txns, repeated)
	default:
		v.ok("%s: %v", file.Path, txns)
	}
}

// isGap allows the gaps that a leader's snapshot leaves, and those that no kept snapshot needs filled.
func (v *verifier) isGap(next jute.Zxid) bool {
	if len(v.Snapshots) > 0 && next <= v.Snapshots[0].Zxid {
		return false
	}
	// A disk that was nearly full keeps only the newest snapshot's logs.
	if v.last == 0 && (len(v.Snapshots) == 0 || next <= v.Snapshots[len(v.Snapshots)-1].Zxid) {
		return false
	}
	return !txn.Follows(v.last, next) &&
		!slices.ContainsFunc(v.Snapshots, func(file storage.File) bool { return txn.Follows(file.Zxid, next) })
}

func (v *verifier) start() {
	if err := v.CheckSettled(); err != nil {
		v.report(err)
		return
	}
	rebuilt := newState()
	if err := v.Rehearse(rebuilt); err != nil {
		v.report(fmt.Errorf("a server would refuse to start (see 'rookery data repair'): %w", err))
		return
	}
	last := rebuilt.Tree().Zxid()
	v.report(digestProblem(rebuilt))
	v.ok("a server would start at %v with %v; %d digests checked on the way", last, describe(rebuilt.Tree()), rebuilt.Counts().DigestsChecked)
	if len(v.Logs) == 0 {
		fmt.Fprintln(v.out, noLogs)
	}
}
