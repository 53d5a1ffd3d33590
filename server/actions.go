//go:build linux

package server

import "rookery/internal/monitor/admin"

// actions is the server's side of `rookery admin`. The other side is the table in cmd/rookery/admin_actions.go.
// An action that waits for a stage or a reactor does so inside s.source.whileOpen.
func (s *Server) actions() []admin.Action {
	return []admin.Action{
		{Name: "log-level", Arguments: []string{"level"}, Shows: true, Run: s.setLogLevel},
	}
}
