package compare

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"rookery/jute"
	"rookery/loadgen/script"
	"rookery/loadgen/wire"
)

// sharedWatches has every session watch every znode, and gives the memory that this adds for each watch.
// The sessions first make the same reads without watches, so that buffers and caches count on both sides of the difference.
func (t *trial) sharedWatches(ctx context.Context) (sample, error) {
	tree, builder, err := t.buildTree(ctx, t.cluster.Addresses)
	if err != nil {
		return sample{}, err
	}
	builder.Close()
	dialer, _, err := t.Dialer(t.Servers)
	if err != nil {
		return sample{}, err
	}
	clients := make([]*wire.Client, t.Workload.Sessions)
	defer func() {
		_ = forEachClient(clients, func(i int) error { // Closing has no error.
			if clients[i] != nil {
				clients[i].Close()
			}
			return nil
		})
	}()
	err = forEachClient(clients, func(i int) (err error) {
		clients[i], err = wire.NewClient(ctx, dialer)
		return err
	})
	if err != nil {
		return sample{}, err
	}
	var held [2]int64
	for i, watch := range []bool{false, true} {
		if err := readEverything(ctx, clients, tree, watch); err != nil {
			return sample{}, err
		}
		held[i], err = t.memoryHeld(ctx)
		if err != nil {
			return sample{}, err
		}
	}
	watches := len(clients) * tree.Znodes
	figures, err := t.cluster.Ask(ctx, 0, "mntr")
	if err != nil {
		return sample{}, err
	}
	if !strings.Contains(figures, fmt.Sprintf("zk_watch_count\t%d\n", watches)) {
		return sample{}, fmt.Errorf("mntr does not show the %d watches that were set", watches)
	}
	usage, err := t.cluster.Usage()
	return sample{value: float64(max(held[1]-held[0], 0)) / float64(watches), rssBytes: usage.RSSBytes}, err
}

func forEachClient(clients []*wire.Client, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range clients {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// readEverything goes round the sessions many times, so that none is silent for long enough to expire.
func readEverything(ctx context.Context, clients []*wire.Client, tree *script.Tree, watch bool) error {
	const keysInATurn = 100
	for first := 0; first < tree.Znodes; first += keysInATurn {
		path := func(i int) string { return tree.PathOf(uint32(first + i)) }
		batch := wire.Batch{
			Op: jute.OpGetData, Count: min(keysInATurn, tree.Znodes-first),
			Append: func(b []byte, i int) []byte { return jute.AppendBool(jute.AppendString(b, path(i)), watch) },
			Reply: func(i int, code jute.Code, _ *jute.Decoder) error {
				if code != jute.OK {
					return fmt.Errorf("read %q: %v", path(i), code)
				}
				return nil
			},
		}
		if err := forEachClient(clients, func(i int) error { return clients[i].Do(ctx, batch) }); err != nil {
			return err
		}
	}
	return nil
}

// memoryHeld returns a JVM's live heap, which is the figure that flatters it most: its RSS follows its collector and not its data.
// For Rookery it returns the RSS, once the server has had time to give back what the reads left behind.
func (t *trial) memoryHeld(ctx context.Context) (int64, error) {
	if t.java {
		return t.liveJavaHeap(ctx)
	}
	const calm = 3 * time.Second
	if err := cmp.Or(t.cluster.Settle(ctx), wire.Sleep(ctx, calm)); err != nil {
		return 0, err
	}
	usage, err := t.cluster.Usage()
	return usage.RSSBytes, err
}

// histogramTotal matches the last line of a class histogram, and its bytes.
var histogramTotal = regexp.MustCompile(`(?m)^Total +\d+ +(\d+)\n`)

// liveJavaHeap sends SIGQUIT, at which -XX:+PrintClassHistogram collects the heap and lists what is left. Unlike jcmd, that needs no JDK.
func (t *trial) liveJavaHeap(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("the JVM printed no class histogram"))
	defer cancel()
	logFile := filepath.Join(t.cluster.Dir(0), "server.log")
	earlier, err := os.ReadFile(logFile)
	if err != nil {
		return 0, err
	}
	t.cluster.Signal(0, syscall.SIGQUIT)
	for {
		log, err := os.ReadFile(logFile)
		if err := cmp.Or(err, wire.Sleep(ctx, 50*time.Millisecond)); err != nil {
			return 0, err
		}
		if total := histogramTotal.FindSubmatch(bytes.TrimPrefix(log, earlier)); total != nil {
			return strconv.ParseInt(string(total[1]), 10, 64)
		}
	}
}
