package pipeline

import "rookery/internal/admin"

// onlyRookeries reports whether every member is known to be a Rookery that is not on its way back to Java.
func (p *Pipeline) onlyRookeries() bool { return p.config.Ensemble == nil }

func (p *Pipeline) passwordFigures() []admin.Figure {
	return []admin.Figure{
		{Name: "rookery_old_password_sessions", Value: float64(p.oldPasswords.Load()), Help: "Connected sessions whose password anyone can derive from their id."},
	}
}
