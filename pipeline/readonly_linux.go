package pipeline

import (
	"sync"
	"time"

	"rookery/internal/monitor/figures"
	"rookery/jute"
)

// readOnlyMode begins a read-only term once the server has been out of service for a while.
// It never runs beside a quorum's term, nor while the tree is being replaced.
type readOnlyMode struct {
	mu sync.Mutex
	// timer is nil unless a read-only term is due or running.
	timer *time.Timer
	// treeIsSound is set once, before the first allowReadOnly.
	treeIsSound func() bool
}

// allowReadOnly waits as long as Java does, so that an ordinary election shows no change of mode.
func (p *Pipeline) allowReadOnly() {
	m := &p.readOnly
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := p.config.Ensemble; e == nil || !e.ReadOnly || m.timer != nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(max(2*time.Second, p.config.Tick), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.timer == timer && m.treeIsSound() {
			p.newTerm(figures.ReadOnly, 0).begin(func() {})
		}
	})
	m.timer = timer
}

// forbidReadOnly ends a read-only term, and lasts until allowReadOnly.
func (p *Pipeline) forbidReadOnly() {
	m := &p.readOnly
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
		p.endTerm()
	}
}

// servesReadOnly turns away a global session, since with no leader nothing would keep it alive.
func (p *Pipeline) servesReadOnly(request *jute.ConnectRequest) bool {
	p.lock.RLock()
	defer p.lock.RUnlock()
	return request.ReadOnly && p.locals.enabled() && !p.tree.HasSession(request.Session)
}
