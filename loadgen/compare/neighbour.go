package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"rookery/internal/clientproto"
	"rookery/jute"
	"rookery/loadgen"
	"rookery/loadgen/fleet"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// neighbour is a careless client that shares a server with a light one.
type neighbour struct {
	name string
	load workloads.Workload
	// slowWatcher adds a session that watches every znode, and reads its events more slowly than they come.
	slowWatcher bool
}

var neighbours = []neighbour{
	{name: "1 MB writes", load: workloads.Workload{Sessions: 4, Depth: 4, Mix: map[string]float64{"set": 1}, Znodes: 16, ValueBytes: 1_000_000}},
	{name: "long lists", load: workloads.Workload{Sessions: 8, Depth: 8, Mix: map[string]float64{"list": 1}, Znodes: 100_000, Children: 100_000, ValueBytes: 8}},
	{name: "pipelined reads", load: workloads.Workload{Sessions: 1000, Depth: 64}},
	{name: "pipelined writes", load: workloads.Workload{Depth: 64, Mix: map[string]float64{"set": 1}}},
	{name: "connects", load: workloads.Workload{Scenario: workloads.Ramp, Sessions: 1000, Znodes: 1}},
	{name: "a slow watcher", load: workloads.Workload{Depth: 64, Mix: map[string]float64{"set": 1}}, slowWatcher: true},
}

// neighbours runs the workload in the calm, and then beside each neighbour. Its figure is the worst p99 beside any.
func (t *trial) neighbours(ctx context.Context) (got sample, _ error) {
	if err := t.warmJVM(ctx, workloads.Workload{Depth: 64, Mix: t.Workload.Mix}); err != nil {
		return sample{}, err
	}
	calm, err := t.load(ctx)
	if err != nil {
		return sample{}, err
	}
	got.details = tailsOf("calm", calm.run)
	for _, n := range neighbours {
		light, heavy, err := t.beside(ctx, n)
		if err != nil {
			return sample{}, fmt.Errorf("beside %s: %w", n.name, err)
		}
		tails := tailsOf("beside "+n.name, light)
		got.value = max(got.value, tails[0].value, tails[1].value)
		got.details = append(append(got.details, tails...), detail{measure: "beside " + n.name + ": the neighbour's rate", unit: format.UnitRate, value: heavy.OpsPerSec})
		if err := t.cluster.Settle(ctx); err != nil {
			return sample{}, err
		}
	}
	return got, nil
}

func tailsOf(when string, r *results.Run) []detail {
	return []detail{
		{measure: when + ": read p99", unit: format.UnitTime, value: r.PerOperation["get"].Latency.P99 / 1e3, run: r},
		{measure: when + ": write p99", unit: format.UnitTime, value: r.PerOperation["set"].Latency.P99 / 1e3},
	}
}

func checkLightClient(w workloads.Workload) error {
	if w.Rate == 0 || w.Mix["get"] == 0 || w.Mix["set"] == 0 {
		return errors.New("its light client needs a rate, and a mix with get and set")
	}
	return nil
}

var errLightClientDone = errors.New("the light client has been measured")

// beside runs the light client while the neighbour is at work. A light client that is starved is a
// measurement and no failure: its latencies include the wait of what it could not send.
//
// The neighbour has a process of its own. Where that shares a core with the light client, it gives
// way at once, or the light client's latency would show the generator's queue and not the server's.
func (t *trial) beside(ctx context.Context, n neighbour) (light, heavy *results.Run, err error) {
	generator := fleet.Processes(t.generatorCommand, 1)
	if t.pinned {
		generator[0] = fleet.IdleProcess(t.generatorCommand)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	disturbing, stop := context.WithCancelCause(ctx)
	var others sync.WaitGroup
	lightOptions, heavyOptions := t.Options, t.Options
	heavyOptions.Workload, heavyOptions.Warmup, heavyOptions.Duration, heavyOptions.Threads = n.load, 0, 24*time.Hour, 1
	begun := make(chan struct{})
	heavyOptions.Progress = func(p loadgen.Progress) {
		if p.Second == 1 {
			close(begun)
		}
	}
	lightOptions.AwaitStart = func(ctx context.Context) error {
		others.Go(func() {
			var err error
			heavy, err = fleet.Run(disturbing, generator, heavyOptions)
			if heavy == nil || disturbing.Err() == nil {
				abort(fmt.Errorf("the neighbour ended: %w", err))
			}
		})
		select {
		case <-begun:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if !n.slowWatcher {
			return nil
		}
		conn, err := t.watchEverything(ctx)
		if err == nil {
			others.Go(func() { t.readSlowly(disturbing, conn) })
		}
		return err
	}
	light, err = loadgen.Run(ctx, lightOptions)
	stop(errLightClientDone)
	others.Wait()
	return light, heavy, cmp.Or(err, context.Cause(ctx))
}

// watchEverything opens a session that asks for a recursive watch on the root.
func (t *trial) watchEverything(ctx context.Context) (*wire.Conn, error) {
	dialer, _, err := t.Dialer(t.Servers)
	if err != nil {
		return nil, err
	}
	conn, err := dialer.Connect(ctx, 0, clientproto.Session{}, dialer.SessionTimeout)
	if err != nil {
		return nil, err
	}
	const persistentRecursive = int32(1)
	body := jute.AppendInt32(jute.AppendString(nil, "/"), persistentRecursive)
	_ = conn.SetDeadline(time.Now().Add(conn.Session.Timeout)) // A closed socket fails the write.
	_, err = conn.Write(append(clientproto.AppendRequestHead(nil, 1, jute.OpAddWatch, len(body)), body...))
	for header := (jute.ReplyHeader{}); err == nil && header.Xid != 1; {
		header, _, err = clientproto.ReadReply(conn, clientproto.MaxReply)
		if err == nil && header.Code != jute.OK {
			err = errors.New(header.Code.String())
		}
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("set a recursive watch, which needs ZooKeeper 3.6: %w", err)
	}
	return conn, nil
}

// readSlowly takes about 100 kB of events a second until ctx ends. If the server closes the connection, it begins again.
func (t *trial) readSlowly(ctx context.Context, conn *wire.Conn) {
	const pause = 100 * time.Millisecond
	events := make([]byte, 10_000)
	for wire.Sleep(ctx, pause) == nil {
		_ = conn.SetDeadline(time.Now().Add(pause)) // A closed socket fails the read.
		_, readErr := conn.Read(events)
		_, pingErr := conn.Write(clientproto.AppendPing(nil))
		if err := cmp.Or(readErr, pingErr); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if next, err := t.watchEverything(ctx); err == nil {
			conn.Close()
			conn = next
		}
	}
	conn.Close()
}
