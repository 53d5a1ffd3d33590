package fleet

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"rookery/loadgen/wire"
)

// DefaultPort is where an agent listens unless told otherwise.
const DefaultPort = "7181"

const (
	// greetingTimeout bounds the time from a connection to its job.
	greetingTimeout = 10 * time.Second
	// maxCallers bounds an agent's connections. Further ones wait in the kernel's queue.
	maxCallers = 256
)

// Agent does jobs for coordinators that hold its token, one at a time.
type Agent struct {
	Token *Token
	Local
	Log *slog.Logger

	busy atomic.Bool
}

// Serve closes the listener when ctx ends, and returns once the job under way has cleaned up.
func (a *Agent) Serve(ctx context.Context, listener net.Listener) error {
	config, err := pinnedTLS(a.Token.agent, a.Token.coordinator)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	var callers errgroup.Group
	callers.SetLimit(maxCallers)
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil { // A job's sessions may have taken every descriptor.
			a.Log.Warn("cannot take a connection", "error", err)
			_ = wire.Sleep(ctx, time.Second) // The loop sees why it ended early.
			continue
		}
		callers.Go(func() error {
			a.answer(ctx, tls.Server(conn, config))
			return nil
		})
	}
	return callers.Wait()
}

func (a *Agent) answer(ctx context.Context, conn *tls.Conn) {
	defer conn.Close()
	log := a.Log.With("from", conn.RemoteAddr().String())
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout)) // A closed socket fails the handshake.
	if err := conn.HandshakeContext(ctx); err != nil {
		log.Warn("refused a caller that did not prove the token", "error", err)
		return
	}
	j, err := receiveJob(conn)
	_ = conn.SetDeadline(time.Time{})
	var end outcome
	switch {
	case err != nil:
		end.Error = err.Error()
	case !a.busy.CompareAndSwap(false, true):
		end.Error = "the agent is busy with another run"
	default:
		log.Info("began a run", "workload", j.Workload.Name, "servers", j.Servers)
		end = j.run(ctx, conn, conn, a.Local)
		a.busy.Store(false) // Before the outcome, after which the next job may come at once.
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if err := send(conn, report{Outcome: &end}); err != nil {
		log.Warn("the coordinator has gone", "error", err)
	}
	if end.Error != "" {
		log.Warn("a run failed", "error", end.Error)
	} else {
		log.Info("ended a run")
	}
}
