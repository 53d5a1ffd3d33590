package message

import (
	"time"

	"rookery/internal/ratelimit"
)

// What an operator has every frontend do.
type (
	// SetRateLimits replaces all rate limits. The frontends share each of them.
	SetRateLimits struct {
		toFrontend
		Limits []*ratelimit.Limit
	}
	// SetLimits replaces those of a frontend's settings that can change while it runs.
	SetLimits struct {
		toFrontend
		MinSessionTimeout, MaxSessionTimeout, HandshakeTimeout time.Duration
		MaxRequestsInFlight, MaxWatchBytes                     int
		Call                                                   *Call
	}
	// Disconnect closes a Target's connections, a page at a time. The asker sends it again until it is Finished.
	Disconnect struct {
		toFrontend
		Target ratelimit.Target
		Call   *Call
		// The frontend writes the rest.
		NextSlot, Closed int
		Finished         bool
	}
)
