package loadgen

import (
	"context"
	"fmt"
	"time"

	"rookery/jute"
	"rookery/loadgen/engine"
	"rookery/loadgen/results"
	"rookery/loadgen/script"
	"rookery/loadgen/stats"
	"rookery/loadgen/wire"
)

// historyLoad is the sessions that write the history of a verified run. They have an engine of
// their own, so that the result's figures are the workload's alone. With no engine it does nothing.
type historyLoad struct{ load *engine.Engine }

func (r *runner) openHistory(ctx context.Context, built jute.Zxid) (*historyLoad, error) {
	if !r.Verify {
		return &historyLoad{}, nil
	}
	load, err := engine.Open(ctx, engine.Config{
		Dialer: r.dialer, Populations: []engine.Population{r.plan.history.Population(len(r.dialer.Servers))},
		Threads: 1, Dialers: len(r.dialer.Servers), FinalWait: r.FinalWait, MinZxid: built,
	})
	return &historyLoad{load}, err
}

func (h *historyLoad) start(duration time.Duration) {
	if h.load != nil {
		h.load.Start(engine.Schedule{Duration: duration, Interval: func(int, []stats.Tally) {}})
	}
}

func (h *historyLoad) close() {
	if h.load != nil {
		h.load.Close()
		h.load = nil
	}
}

// rejoinWait is how long a server has to come back from a fault before its tree is checked.
const rejoinWait = 2 * time.Minute

// verify checks every server's tree, since each has its own. Only the end of ctx is an error.
func (r *runner) verify(ctx context.Context, history *historyLoad) (*results.Verification, error) {
	r.Progress(Progress{Phase: "verifying"})
	verification := &results.Verification{Servers: len(r.dialer.Servers), Problems: []string{}}
	if err := history.load.Wait(ctx); err != nil {
		verification.Problems = append(verification.Problems, err.Error())
	}
	history.close()
	for _, server := range r.dialer.Servers {
		var found script.Findings
		if err := r.verifyOn(ctx, server, &found); err != nil {
			found.Problems = append(found.Problems, fmt.Sprintf("its tree could not be read: %v", err))
		}
		for _, problem := range found.Problems {
			verification.Problems = append(verification.Problems, "on "+server+", "+problem)
		}
		verification.Acknowledged, verification.Unanswered = found.Acknowledged, found.Unanswered
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	verification.History = r.plan.history.Len()
	return verification, nil
}

func (r *runner) verifyOn(ctx context.Context, server string, found *script.Findings) error {
	dialer, _, err := r.Dialer(server)
	if err != nil {
		return err
	}
	client := wire.NewPatientClient(dialer, rejoinWait)
	defer client.Close()
	// The client's new session is a write, so the server has applied every earlier one. A local session is none, hence the sync.
	err = client.Do(ctx, wire.Batch{
		Op: jute.OpSync, Count: 1,
		Append: func(b []byte, _ int) []byte { return jute.AppendString(b, "/") },
		Reply:  func(int, jute.Code, *jute.Decoder) error { return nil },
	})
	for _, tree := range r.plan.trees {
		if err == nil {
			err = tree.Audit(ctx, client, found)
		}
	}
	if err != nil {
		return err
	}
	return r.plan.history.Check(ctx, client, found)
}
