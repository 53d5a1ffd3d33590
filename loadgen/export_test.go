package loadgen

import (
	"context"

	"rookery/loadgen/internal/poll"
	"rookery/loadgen/results"
)

// RunWithPoller is Run on a Poller that the test chooses.
func RunWithPoller(ctx context.Context, options Options, newPoller func(slots int) (poll.Poller, error)) (*results.Run, error) {
	r, err := newRunner(options)
	if err != nil {
		return nil, err
	}
	r.newPoller = newPoller
	return r.run(ctx)
}
