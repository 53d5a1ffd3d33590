package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"rookery/internal/ratelimit"
)

func operatorKeys() []key {
	return []key{
		{"rookery.rateLimit.*", "", eitherFlag | guard, rateLimit},
		{"rookery.namespaceFigures", "auto", eitherFlag | guard, namespaceFigures},
	}
}

// rateLimit takes "RATE TARGET". The rate comes first, since a target may hold spaces.
func rateLimit(r *reader, s setting) (err error) {
	cut := strings.IndexFunc(s.value, unicode.IsSpace)
	if cut < 0 {
		return errors.New("want the requests a second and then a target, such as 500 10.0.0.0/24, 100 digest:ann or 200 /jobs")
	}
	if strings.Contains(s.value, " #") {
		return errors.New("a comment needs a line of its own")
	}
	var rule ratelimit.Rule
	rule.Rate, err = ratelimit.ParseRate(s.value[:cut])
	if err != nil {
		return err
	}
	rule.Target, err = ratelimit.ParseTarget(strings.TrimSpace(s.value[cut:]))
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(r.RateLimits, func(other ratelimit.Rule) bool { return other.Target == rule.Target }):
		return errors.New("another rookery.rateLimit has the same target")
	case len(r.RateLimits) == ratelimit.MaxLimits:
		return fmt.Errorf("there may be at most %d rate limits", ratelimit.MaxLimits)
	}
	r.RateLimits = append(r.RateLimits, rule)
	return nil
}

// NamespaceFigures says whether the figures, which anyone may read, name the children of the root.
type NamespaceFigures uint8

// By default they do only while anyone may list those children.
const (
	NamespacesIfPublic NamespaceFigures = iota
	NamespacesAlways
	NamespacesNever
)

func namespaceFigures(r *reader, s setting) error {
	index := slices.Index([]string{"auto", "true", "false"}, strings.ToLower(s.value))
	if index < 0 {
		return errors.New("want auto, true or false" + commentAdvice(s))
	}
	r.NamespaceFigures = NamespaceFigures(index)
	return nil
}

// LiveLimit is a setting that can change while the server runs.
type LiveLimit struct {
	Name  string
	Value int64
}

// LiveLimits returns them all, with the values that zoo.cfg would give.
func (c *Config) LiveLimits() []LiveLimit {
	return []LiveLimit{
		{"maxClientCnxns", int64(c.MaxClientCnxns)},
		{"maxCnxns", int64(c.MaxCnxns)},
		{"minSessionTimeout", c.MinSessionTimeout.Milliseconds()},
		{"maxSessionTimeout", c.MaxSessionTimeout.Milliseconds()},
		{"rookery.handshakeTimeoutMs", c.Limits.HandshakeTimeout.Milliseconds()},
		{"rookery.maxRequestsInFlight", int64(c.Limits.MaxRequestsInFlight)},
		{"rookery.maxWatchBytes", int64(c.Limits.MaxWatchBytes)},
	}
}

// WithLimit returns a copy of c in which one of the LiveLimits has another value, checked as in zoo.cfg.
func (c *Config) WithLimit(name, value string) (*Config, error) {
	var names []string
	for _, limit := range c.LiveLimits() {
		names = append(names, limit.Name)
	}
	if !slices.Contains(names, name) {
		return nil, fmt.Errorf("%.64q cannot change while the server runs; these can: %s", name, strings.Join(names, ", "))
	}
	r := &reader{Config: *c}
	if err := findKey(name).apply(r, setting{name: name, value: value}); err != nil {
		return nil, fmt.Errorf("%s=%.64s: %w", name, strconv.Quote(value), err)
	}
	if err := r.finishSessions(); err != nil {
		return nil, err
	}
	return &r.Config, nil
}
