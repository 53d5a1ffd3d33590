package compare

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"rookery/internal/descriptors"
	"rookery/loadgen"
	"rookery/loadgen/internal/format"
	"rookery/loadgen/results"
	"rookery/loadgen/wire"
	"rookery/loadgen/workloads"
)

// disturbance puts a crowd through its leader's death, and another through a rolling restart. The second
// crowd is new so that it starts evenly spread, whatever the first disturbance did.
func (t *trial) disturbance(ctx context.Context) (sample, error) {
	var calm, ofLeader, ofOthers, rolling hardship
	err := t.withCrowd(ctx, func(c *crowd, leader int) error {
		if err := wire.Sleep(c.failed, t.Duration); err != nil {
			return err
		}
		calm = sumOf(c.takeHardship())
		t.tell("killing the leader")
		t.cluster.Kill(leader)
		if err := c.awaitServed(); err != nil {
			return err
		}
		byServer := c.takeHardship()
		ofLeader = byServer[leader]
		ofOthers = sumOf(slices.Delete(byServer, leader, leader+1))
		return t.bringBack(c.failed, leader)
	})
	if err != nil {
		return sample{}, fmt.Errorf("through the leader's death: %w", err)
	}
	err = t.withCrowd(ctx, func(c *crowd, leader int) error {
		// The leader goes last, as operators do it, so that there is only one election.
		for i := range t.cluster.Addresses {
			member := (leader + 1 + i) % len(t.cluster.Addresses)
			t.tell(fmt.Sprint("restarting server ", member+1))
			if err := t.cluster.Terminate(c.failed, member); err != nil {
				return err
			}
			if err := t.bringBack(c.failed, member); err != nil {
				return err
			}
		}
		err := c.awaitServed()
		rolling = sumOf(c.takeHardship())
		return err
	})
	if err != nil {
		return sample{}, fmt.Errorf("through the rolling restart: %w", err)
	}
	return sample{
		value: results.Millis(max(ofLeader.longestWait, ofOthers.longestWait, rolling.longestWait)),
		details: slices.Concat(
			[]detail{{measure: "calm: longest wait", unit: format.UnitTime, value: results.Millis(calm.longestWait)}},
			ofLeader.details("kill, leader's sessions"), ofOthers.details("kill, other sessions"), rolling.details("rolling restart")),
	}, nil
}

func (t *trial) bringBack(ctx context.Context, member int) error {
	if err := t.cluster.Launch(member); err != nil {
		return err
	}
	_, err := t.cluster.Leader(ctx)
	return err
}

// withCrowd calls disturb with a crowd that is warm and has seen nothing yet.
func (t *trial) withCrowd(ctx context.Context, disturb func(c *crowd, leader int) error) error {
	dialer, _, err := t.Dialer(t.Servers)
	if err != nil {
		return err
	}
	t.Workload.Znodes = max(t.Workload.Znodes, t.Workload.Sessions)
	tree, client, err := t.buildTree(ctx, t.cluster.Addresses)
	if err != nil {
		return err
	}
	client.Close() // Nothing would keep its session alive. It opens another for the clean-up.
	defer client.Close()
	t.tell("opening " + format.CountOf(int64(t.Workload.Sessions), "session"))
	c, err := gather(ctx, dialer, t.Workload, tree, client.LastZxid())
	if err != nil {
		return err
	}
	leader, err := t.cluster.Leader(ctx)
	err = cmp.Or(err, wire.Sleep(c.failed, t.Warmup), c.awaitServed())
	if err == nil {
		c.takeHardship()
		err = disturb(c, leader)
	}
	if err != nil {
		c.fail(err)
	}
	t.tell("closing the sessions")
	if err := c.disperse(); err != nil {
		return err
	}
	return client.RemoveAll(ctx, tree.Root)
}

func sumOf(parts []hardship) (sum hardship) {
	for _, part := range parts {
		sum = sum.plus(part)
	}
	return sum
}

func (h hardship) details(who string) []detail {
	return []detail{
		{measure: who + ": errors", value: float64(h.errors)},
		{measure: who + ": failed writes applied", value: float64(h.applied)},
		{measure: who + ": reconnects", value: float64(h.reconnects)},
		{measure: who + ": expiries", value: float64(h.expiries)},
		{measure: who + ": longest wait", unit: format.UnitTime, value: results.Millis(h.longestWait)},
	}
}

func checkCrowd(w workloads.Workload) error {
	if w.Rate == 0 {
		return errors.New("its sessions need a rate")
	}
	return checkDescriptors(w)
}

// checkDescriptors is for workloads whose sessions loadgen.Run does not open.
func checkDescriptors(w workloads.Workload) error {
	if need, limit := w.Sessions+loadgen.SpareDescriptors, descriptors.Limit(); need > limit {
		return fmt.Errorf("%d sessions need %d descriptors and the limit is %d; raise it with ulimit -n", w.Sessions, need, limit)
	}
	return nil
}
