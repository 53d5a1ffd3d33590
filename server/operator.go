//go:build linux

package server

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"rookery/internal/config"
	"rookery/internal/monitor/admin"
	"rookery/internal/ratelimit"
	"rookery/jute"
	"rookery/pipeline/message"
)

// liveSettings are those that `rookery admin` changes. They last until the server stops.
type liveSettings struct {
	// mu is held until a change is in force, so that two cannot cross.
	mu sync.Mutex
	// rateLimits is never changed in place, since the frontends share it.
	rateLimits []*ratelimit.Limit
	limits     *config.Config
}

// limitRates puts zoo.cfg's rate limits in force. It comes before the client ports open, so no request goes past them.
func (s *Server) limitRates() {
	s.live.limits = s.settings
	for _, rule := range s.settings.RateLimits {
		s.live.rateLimits = append(s.live.rateLimits, &ratelimit.Limit{Rule: rule})
	}
	s.pipeline.SetRateLimits(s.live.rateLimits)
}

// whileOpen runs work that waits for the reactors, unless they have stopped.
func (s *Server) whileOpen(work func()) error {
	err := message.ErrNotServing
	s.source.whileOpen(func() {
		work()
		err = nil
	})
	return err
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (s *Server) closeSession(ctx context.Context, arguments url.Values) (admin.Outcome, error) {
	const patience, poll = 10 * time.Second, 5 * time.Millisecond
	if s.source.Mode() == "" { // Its tree may be stale.
		return admin.Outcome{}, message.ErrNotServing
	}
	id, err := s.findSession(arguments.Get("session"))
	if err != nil {
		return admin.Outcome{}, err
	}
	ephemerals := s.pipeline.CountEphemerals(id)
	if !s.pipeline.HasSession(id) {
		return admin.Outcome{}, fmt.Errorf("there is no session %v; if it is a local one, ask the server that it is connected to", id)
	}
	if err := s.pipeline.EndSession(id); err != nil {
		return admin.Outcome{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for s.pipeline.HasSession(id) || s.source.Mode() == "" {
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			return admin.Outcome{}, fmt.Errorf("session %v has not ended within %v, though it still may; if there was an election, ask again", id, patience)
		}
	}
	return admin.Outcome{
		Message: fmt.Sprintf("Closed session %v, which had %s.", id, count(ephemerals, "ephemeral")),
		Fields:  map[string]any{"session": id.String(), "ephemerals": ephemerals},
	}, nil
}

// findSession takes a session's id, or the path of one of its ephemerals.
func (s *Server) findSession(text string) (jute.SessionID, error) {
	if !strings.HasPrefix(text, "/") {
		id, err := ratelimit.ParseSession(text)
		if err != nil {
			return 0, admin.BadArgument("%w, or the path of an ephemeral", err)
		}
		return id, nil
	}
	switch owner, exists := s.pipeline.OwnerOf(text); {
	case !exists:
		return 0, fmt.Errorf("there is no znode %.200q", text)
	case owner == 0:
		return 0, fmt.Errorf("%.200q is not ephemeral, so no session owns it", text)
	default:
		return owner, nil
	}
}

func (s *Server) disconnect(_ context.Context, arguments url.Values) (admin.Outcome, error) {
	target, err := ratelimit.ParseTarget(arguments.Get("target"))
	if err != nil {
		return admin.Outcome{}, admin.BadArgument("%w", err)
	}
	if target.IsSubtree() {
		return admin.Outcome{}, admin.BadArgument("a path has no connections; name an address, an identity or a session")
	}
	var closed int
	if err := s.whileOpen(func() { closed = s.pipeline.Disconnect(target) }); err != nil {
		return admin.Outcome{}, err
	}
	return admin.Outcome{Message: fmt.Sprintf("Closed %s of %v.", count(closed, "connection"), target), Fields: map[string]any{"connections": closed}}, nil
}

func (s *Server) slow(_ context.Context, arguments url.Values) (admin.Outcome, error) {
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	if len(arguments) > 0 {
		limits, err := withRate(s.live.rateLimits, arguments.Get("target"), arguments.Get("rate"))
		if err != nil {
			return admin.Outcome{}, admin.BadArgument("%w", err)
		}
		s.live.rateLimits = limits
		s.pipeline.SetRateLimits(limits)
	}
	lines, rates := []string{}, map[string]int{}
	for _, limit := range s.live.rateLimits {
		lines = append(lines, fmt.Sprintf("%v is limited to %s a second.", limit.Target, count(limit.Rate, "request")))
		rates[limit.Target.String()] = limit.Rate
	}
	return admin.Outcome{Message: cmp.Or(strings.Join(lines, "\n"), "There are no rate limits."), Fields: map[string]any{"rates": rates}}, nil
}

// withRate returns a copy of limits in which a target has another rate, or none.
func withRate(limits []*ratelimit.Limit, targetText, rateText string) ([]*ratelimit.Limit, error) {
	target, err := ratelimit.ParseTarget(targetText)
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(slices.Clone(limits), func(limit *ratelimit.Limit) bool { return limit.Target == target })
	if rateText == "off" {
		return others, nil
	}
	rate, err := ratelimit.ParseRate(rateText)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; off lifts a limit", err)
	case len(others) >= ratelimit.MaxLimits:
		return nil, fmt.Errorf("there are %d rate limits already; lift one first", len(others))
	}
	return append(others, &ratelimit.Limit{Rule: ratelimit.Rule{Target: target, Rate: rate}}), nil
}

func (s *Server) setLimit(_ context.Context, arguments url.Values) (admin.Outcome, error) {
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	if len(arguments) > 0 {
		changed, err := s.live.limits.WithLimit(arguments.Get("name"), arguments.Get("value"))
		if err != nil {
			return admin.Outcome{}, admin.BadArgument("%w", err)
		}
		if err := s.whileOpen(func() { s.pipeline.SetLimits(changed) }); err != nil {
			return admin.Outcome{}, err
		}
		s.live.limits = changed
		s.monitor.ShowLimits(changed)
	}
	var lines []string
	values, atStart := map[string]int64{}, s.settings.LiveLimits()
	for i, limit := range s.live.limits.LiveLimits() {
		values[limit.Name] = limit.Value
		line := fmt.Sprintf("%s=%d", limit.Name, limit.Value)
		if limit != atStart[i] {
			line += fmt.Sprintf(" (it started with %d)", atStart[i].Value)
		}
		if len(arguments) == 0 || limit.Name == arguments.Get("name") {
			lines = append(lines, line)
		}
	}
	return admin.Outcome{Message: strings.Join(lines, "\n"), Fields: map[string]any{"limits": values}}, nil
}
