// Package replay plays a txn log on running servers. It copies the tree that the log starts from under a root
// of its own, and sends each txn as the request that made it, from a session that stands for the logged one.
//
// Sessions run side by side. A request waits only for earlier ones that it could otherwise overtake with another
// outcome, so the copy ends as the log does, at any speed. The replay checks that it has.
//
//	survey    reads the log once, before anything is sent
//	mirror    maps paths and requests into the root; copies the tree and checks it
//	order     works out what each step must wait for
//	director  reads the log again, and hands each step to its session when it is due
//	player    is one session
//	score     counts
package replay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"rookery/internal/descriptors"
	"rookery/internal/model/tree"
	"rookery/internal/model/txn"
	"rookery/internal/tools/datadir"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// Options describes a replay.
type Options struct {
	// Servers is a connect string.
	Servers string
	loadgen.Access
	// DataDir and LogDir hold the files, which are only read. LogDir is empty unless the logs lie apart.
	DataDir, LogDir string
	// From and To are the first and the last txn. With 0, they are the first and the last that the files allow.
	From, To jute.Zxid
	// Span, unless 0, ends the replay after that much time by the log's own clock.
	Span time.Duration
	// Speed multiplies the log's pace. 0 is as fast as the order allows.
	Speed float64
	// Keep leaves the copy in place, but for its ephemerals.
	Keep bool
	// Progress, if set, is told in words of each stage.
	Progress func(string)
}

// Result is what a replay measured.
type Result struct {
	*results.Run
	// Root is where the copy was made.
	Root string
}

// minSpeed keeps the time of any txn within a Duration.
const minSpeed = 0.001

// Run plays the log. Once playing has begun, it returns what was measured as well as any error.
func Run(ctx context.Context, options Options) (result *Result, err error) {
	if !(options.Speed == 0 || options.Speed >= minSpeed) || math.IsInf(options.Speed, 0) || options.Span < 0 {
		return nil, fmt.Errorf("the speed must be at least %v, or 0 for no limit, and the span must not be negative", minSpeed)
	}
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	dialer, chroot, err := options.Dialer(options.Servers)
	if err != nil {
		return nil, err
	}
	source, err := datadir.Open(ctx, datadir.Options{Path: options.DataDir, LogDir: options.LogDir})
	if err != nil {
		return nil, err
	}
	client, err := wire.NewClient(ctx, dialer)
	if err != nil {
		return nil, err
	}
	client.Close() // Nothing would keep its session alive. Each later use opens another.
	defer client.Close()
	found, playback, err := prepare(source, options)
	if err != nil {
		return nil, err
	}
	options.Progress(found.describe(options.Speed))

	root := options.NewTree(chroot, workloads.Workload{})
	if err := root.CreateRoot(ctx, client); err != nil {
		return nil, err
	}
	defer func() {
		if options.Keep {
			options.Progress("The copy is kept under " + root.Root)
		} else if removeErr := client.RemoveAll(context.WithoutCancel(ctx), root.Root); removeErr != nil {
			err = errors.Join(err, fmt.Errorf("%q is left behind; remove it with deleteall: %w", root.Root, removeErr))
		}
	}()
	m := newMirror(root.Root, playback.Tree, options.Digest != "")
	options.Progress(fmt.Sprintf("Copying %s to %s", format.CountOf(int64(playback.Tree.Len()), "znode"), root.Root))
	ephemerals, err := m.copyPersistent(ctx, client)
	if err != nil {
		return nil, err
	}
	client.Close()

	d := newDirector(ctx, dialer, m, found.peakSessions)
	defer d.dismiss()
	if err := d.setStage(ephemerals); err != nil {
		return nil, err
	}
	options.Progress("Playing")
	err = d.play(playback, found.last, options.Speed)
	result = &Result{Run: d.score.result(options, found, err != nil), Root: root.Root}
	if err == nil {
		err = m.check(ctx, client)
	}
	if err == nil {
		options.Progress(fmt.Sprintf("The copy has the same paths and values as the log's tree at %v", found.last))
	}
	return result, err
}

// prepare surveys the log, refuses what cannot be played, and returns the state before the first txn.
func prepare(source *datadir.Source, options Options) (survey, *datadir.Playback, error) {
	found, err := takeSurvey(source, options)
	if err != nil {
		return found, nil, err
	}
	if found.guarded != "" && options.Digest == "" {
		return found, nil, fmt.Errorf("not everyone may read %q, but anyone could read its copy; give --digest USER:PASSWORD to keep the copy to that user", found.guarded)
	}
	if need, limit := found.peakSessions+sharedPlayers+loadgen.SpareDescriptors, descriptors.Limit(); need > limit {
		return found, nil, fmt.Errorf("the log has %d sessions at once, which need %d descriptors, and the limit is %d; raise it with ulimit -n", found.peakSessions, need, limit)
	}
	playback, err := source.Playback(options.From)
	if err != nil {
		return found, nil, err
	}
	var effects tree.Effects
	return found, playback, playback.Txns(func(x *txn.Txn) bool {
		if x.Zxid < found.first {
			playback.Tree.Apply(x, &effects)
		}
		return x.Zxid < found.first
	})
}
