package quorum

import (
	"context"
	"errors"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/replication"
	"rookery/quorum/zab"
)

var errLeaving = errors.New("the server is stopping")

// ask runs question on the state machine's goroutine, and waits until that has called answer.
func (p *Peer) ask(ctx context.Context, question func(n *zab.Node, answer func(error))) error {
	answered := make(chan error, 1)
	p.inbox.Push(func(n *zab.Node) { question(n, func(err error) { answered <- err }) })
	select {
	case err := <-answered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-p.leaving.Done():
		return errLeaving
	}
}

// StepDown makes a leader hand over to a follower, or to zab.AnyFollower. It returns once the leader has named its successor.
func (p *Peer) StepDown(ctx context.Context, to membership.ServerID) (membership.ServerID, error) {
	var successor membership.ServerID
	err := p.ask(ctx, func(n *zab.Node, answer func(error)) {
		n.StepDown(to, func(named membership.ServerID, err error) {
			successor = named
			answer(err)
		})
	})
	if err != nil {
		return to, err
	}
	return successor, nil
}

// Rebalance has every member start to close its surplus of connections. It returns the ensemble's load, and what was ordered.
func (p *Peer) Rebalance(ctx context.Context, perSecond int) (replication.Load, replication.Rebalance, error) {
	// The loads take two heartbeats to go round, and a member may have come back just now.
	select {
	case <-time.After(3 * p.lease() / zab.BeatsPerLease):
	case <-ctx.Done():
		return replication.Load{}, replication.Rebalance{}, ctx.Err()
	}
	var load replication.Load
	var order replication.Rebalance
	err := p.ask(ctx, func(n *zab.Node, answer func(error)) {
		var err error
		load, order, err = n.Rebalance(perSecond)
		answer(err)
	})
	if err != nil {
		return replication.Load{}, replication.Rebalance{}, err
	}
	return load, order, nil
}
