//go:build linux

package server

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/monitor/admin"
	"rookery/quorum"
	"rookery/quorum/zab"
)

// Planned work: an orderly stop, and the actions that move the leader or the clients.

var errStandalone = errors.New("this server is not a member of an ensemble")

// retire comes first in an orderly stop, while the ports are open and /ready can be seen to fail.
func (s *Server) retire() {
	if s.err != nil {
		return
	}
	limits := &s.settings.Limits
	s.pipeline.Retire(limits.DrainRate, limits.DrainTime, func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), limits.DrainTime/4)
		defer cancel()
		_, err := s.peer.Load().StepDown(ctx, zab.AnyFollower)
		if err != nil {
			s.logger.Info("stopping without a successor", "reason", err.Error())
		}
		return err == nil
	})
}

func (s *Server) member() (*quorum.Peer, error) {
	if peer := s.peer.Load(); peer != nil {
		return peer, nil
	}
	return nil, errStandalone
}

// poll returns once done has reported true, or the caller has left.
func poll(ctx context.Context, done func() bool) error {
	const interval = 5 * time.Millisecond
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Server) stepDown(ctx context.Context, arguments url.Values) (admin.Outcome, error) {
	peer, err := s.member()
	if err != nil {
		return admin.Outcome{}, err
	}
	wanted := zab.AnyFollower
	if arguments.Has("successor") {
		id, err := strconv.ParseUint(arguments.Get("successor"), 10, 63)
		if err != nil {
			return admin.Outcome{}, admin.BadArgument("the successor is a server's id, as in its myid, not %.64q", arguments.Get("successor"))
		}
		wanted = membership.ServerID(id)
	}
	named, err := peer.StepDown(ctx, wanted)
	if err != nil {
		return admin.Outcome{}, err
	}
	var leader membership.ServerID
	err = poll(ctx, func() bool {
		status := peer.Status()
		leader = status.Leader
		return status.Phase == "broadcast"
	})
	switch {
	case err != nil:
		return admin.Outcome{}, fmt.Errorf("this server handed over to server %d, and does not serve yet: %w", named, err)
	case leader != named && (wanted != zab.AnyFollower || leader == s.settings.ServerID):
		return admin.Outcome{}, fmt.Errorf("server %d did not take over; server %d won the election that followed", named, leader)
	}
	return admin.Outcome{Message: fmt.Sprintf("Server %d is the leader.", leader), Fields: map[string]any{"leader": leader}}, nil
}

func (s *Server) drainRate(arguments url.Values) (perSecond int, _ error) {
	if !arguments.Has("rate") {
		return s.settings.Limits.DrainRate, nil
	}
	rate, err := strconv.ParseUint(arguments.Get("rate"), 10, 31)
	if err != nil || rate == 0 {
		return 0, admin.BadArgument("the rate is a number of connections a second, from 1, not %.64q", arguments.Get("rate"))
	}
	return int(rate), nil
}

// drain refuses a standalone server, where it would only expire every session.
func (s *Server) drain(ctx context.Context, arguments url.Values) (admin.Outcome, error) {
	if _, err := s.member(); err != nil {
		return admin.Outcome{}, fmt.Errorf("%w, so its clients have nowhere to go", err)
	}
	rate, err := s.drainRate(arguments)
	if err != nil {
		return admin.Outcome{}, err
	}
	connections := s.pipeline.ConnectedSessions()
	s.pipeline.Drain(rate)
	err = poll(ctx, s.pipeline.IsDraining)
	if err == nil {
		err = poll(ctx, func() bool { return s.pipeline.ConnectedSessions() == 0 || !s.pipeline.IsDraining() })
	}
	switch {
	case err != nil:
		return admin.Outcome{}, fmt.Errorf("the drain goes on, with %d connections left: %w", s.pipeline.ConnectedSessions(), err)
	case !s.pipeline.IsDraining():
		return admin.Outcome{}, errors.New("the drain was ended by undrain")
	}
	return admin.Outcome{
		Message: fmt.Sprintf("Closed %d connections. This server takes no clients until undrain or a restart.", connections),
		Fields:  map[string]any{"closed": connections},
	}, nil
}

func (s *Server) undrain(ctx context.Context, _ url.Values) (admin.Outcome, error) {
	s.pipeline.Undrain()
	return admin.Said("This server takes clients."), poll(ctx, func() bool { return !s.pipeline.IsDraining() })
}

func (s *Server) rebalance(ctx context.Context, arguments url.Values) (admin.Outcome, error) {
	peer, err := s.member()
	if err != nil {
		return admin.Outcome{}, err
	}
	rate, err := s.drainRate(arguments)
	if err != nil {
		return admin.Outcome{}, err
	}
	load, order, err := peer.Rebalance(ctx, rate)
	if err != nil {
		return admin.Outcome{}, err
	}
	return admin.Outcome{
		Message: fmt.Sprintf("%d members have %d connections, and the fullest has %d. Each closes those beyond %d within %v.",
			load.Members, load.Connections, load.Most, order.Share, order.Duration.Round(time.Millisecond)),
		Fields: map[string]any{"members": load.Members, "connections": load.Connections, "share": order.Share, "duration_ms": order.Duration.Milliseconds()},
	}, nil
}
