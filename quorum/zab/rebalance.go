package zab

import (
	"errors"
	"time"

	"rookery/internal/replication"
	"rookery/quorum/wire"
)

// Heartbeats carry the members' loads to the leader and their sum back, so any member can work out a fair share.

var errLoadUnknown = errors.New("this server does not know the others' connections: it needs a quorum, and a leader that runs Rookery 0.3 or later")

func (n *Node) loadWithLearners() replication.Load {
	load := n.Replica.Load()
	for _, from := range n.learners {
		if from.lastPulse != nil {
			load = load.Plus(from.lastPulse.Load)
		}
	}
	return load
}

// Rebalance has every member close its surplus of connections, the fullest at perSecond. It returns the load that it went by.
func (n *Node) Rebalance(perSecond int) (replication.Load, replication.Rebalance, error) {
	load := n.ensembleLoad
	if !n.inService() || load.Members == 0 {
		return load, replication.Rebalance{}, errLoadUnknown
	}
	share := (load.Connections + load.Members - 1) / load.Members
	order := replication.Rebalance{Share: share, Duration: time.Duration(max(load.Most-share, 0)) * time.Second / time.Duration(perSecond)}
	n.spreadRebalance(0, order)
	return load, order, nil
}

func (n *Node) receiveRebalance(from replication.LinkID, data []byte) error {
	order, err := wire.ParseRebalance(data)
	if err == nil {
		n.spreadRebalance(from, order)
	}
	return err
}

// spreadRebalance passes an order on every link but the one that it came by. The links form a tree, so each member gets it once.
func (n *Node) spreadRebalance(from replication.LinkID, order replication.Rebalance) {
	m := wire.Message{Type: wire.Rebalance, Data: wire.RebalanceData(order)}
	if f := n.following; f != nil && f.link != from {
		f.send(m)
	}
	for _, to := range n.learners {
		if to.link != from && to.lastPulse != nil {
			n.Host.Send(to.link, m)
		}
	}
	n.Replica.Rebalance(order)
}
