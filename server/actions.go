//go:build linux

package server

import "rookery/internal/monitor/admin"

// actions is the server's side of `rookery admin`. The other side is the table in cmd/rookery/admin_actions.go.
// An action that waits for a stage or a reactor does so inside s.source.whileOpen.
func (s *Server) actions() []admin.Action {
	return []admin.Action{
		{Name: "step-down", Arguments: []string{"successor"}, Run: s.stepDown},
		{Name: "drain", Arguments: []string{"rate"}, Run: s.drain},
		{Name: "undrain", Run: s.undrain},
		{Name: "rebalance", Arguments: []string{"rate"}, Run: s.rebalance},
		{Name: "log-level", Arguments: []string{"level"}, Shows: true, Run: s.setLogLevel},
		{Name: "close-session", Arguments: []string{"session"}, Run: s.closeSession},
		{Name: "disconnect", Arguments: []string{"target"}, Run: s.disconnect},
		{Name: "slow", Arguments: []string{"target", "rate"}, Shows: true, Run: s.slow},
		{Name: "limit", Arguments: []string{"name", "value"}, Shows: true, Run: s.setLimit},
		{Name: "top", Shows: true, Run: s.monitor.Top},
		{Name: "top-here", Shows: true, Run: s.monitor.TopHere},
	}
}
