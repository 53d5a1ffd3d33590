package client

import (
	"context"
	"errors"
	"fmt"
	"path"
)

// ErrNoLeader is Leader's answer for an election without candidates.
var ErrNoLeader = errors.New("election has no leader")

// Campaign waits until the caller leads the election that dir stands for. It
// leads while the Lock's Context lasts, and resigns with Unlock. Others learn
// options.Data from Leader.
func (c *Client) Campaign(ctx context.Context, dir string, options LockOptions) (*Lock, error) {
	return c.Lock(ctx, dir, options)
}

// Leader returns the Data of an election's leader, or of a lock's holder. If it
// succeeds, a watcher that is not nil is called once, when that one has gone.
func (c *Client) Leader(ctx context.Context, dir string, watcher Watcher) ([]byte, error) {
	for {
		listing, err := c.retry(ctx, ChildrenOp(dir))
		if unless(err, ErrNoNode) != nil {
			return nil, err
		}
		line := sortBySequence(listing.Children)
		if len(line) == 0 {
			return nil, fmt.Errorf("%q: %w", dir, ErrNoLeader)
		}
		if first, err := c.retry(ctx, GetOp(path.Join(dir, line[0])).watched(watcher)); !errors.Is(err, ErrNoNode) {
			return first.Data, err
		}
	}
}
