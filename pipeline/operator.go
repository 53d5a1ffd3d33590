package pipeline

import "rookery/internal/security/audit"

// Audit records an operator's action, if there is an audit log.
func (p *Pipeline) Audit(event audit.Event) {
	if p.audit != nil {
		p.audit.Record(event)
	}
}
