package client

import (
	"context"
	"fmt"
	"sync/atomic"

	"rookery/jute"
)

// call is one use of an Op, from its submission to its result.
type call struct {
	Op
	payload []byte // The request without its header.
	xid     jute.Xid

	// claimed is set by whoever decides the outcome: the connection, or a caller
	// that gives up. Only the claimant may write result or run decode.
	claimed atomic.Bool
	result  Result
	done    chan struct{}
}

func (k *call) claim() bool { return k.claimed.CompareAndSwap(false, true) }

// finish stores the outcome and wakes the caller. Only whoever has claimed the call may use it.
func (k *call) finish(err error) {
	if err != nil {
		k.result = Result{Err: k.fail(err)}
	}
	close(k.done)
}

func (k *call) abort(err error) {
	if k.claim() {
		k.finish(err)
	}
}

func (c *Client) do(ctx context.Context, op Op) (Result, error) {
	result := c.doAll(ctx, []Op{op})[0]
	return result, result.Err
}

func (c *Client) doAll(ctx context.Context, ops []Op) []Result {
	results := make([]Result, len(ops))
	calls := make([]*call, len(ops))
	for i, op := range ops {
		calls[i] = &call{Op: op, payload: op.append(nil, c.chroot), done: make(chan struct{})}
		if err := c.check(calls[i]); err != nil {
			for j := range results {
				results[j].Err = op.fail(err)
			}
			return results
		}
	}
	err := c.handOver(ctx, calls)
	for i, k := range calls {
		if err == nil {
			select {
			case <-k.done:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			k.abort(err)
			<-k.done
		}
		results[i] = k.result
	}
	return results
}

// check refuses a request that would make the server close the connection, which would fail every other call too.
func (c *Client) check(k *call) error {
	const headerSize = 8
	switch size := headerSize + len(k.payload); {
	case k.err != nil:
		return k.err
	case k.code == 0:
		return fmt.Errorf("%w: the Op is empty", ErrBadArguments)
	case k.code == jute.OpCheck:
		return fmt.Errorf("%w: a check works only in a Multi", ErrBadArguments)
	case size > c.options.MaxRequestBytes:
		return fmt.Errorf("%w: %d bytes, limit is %d; raise jute.maxbuffer on every server, and the client's limit, to allow it",
			ErrTooLarge, size, c.options.MaxRequestBytes)
	}
	return nil
}

// handOver gives calls to a connection, which from then on finishes each of them.
func (c *Client) handOver(ctx context.Context, calls []*call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.submit <- calls:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.life.Done():
		return c.Err()
	}
}
