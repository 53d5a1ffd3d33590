package pipeline

import "rookery/internal/replication"

func (r *replica) Recovery() replication.Recovery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recovery
}

func (r *replica) SetRecovery(recovery replication.Recovery) error {
	return set(r, &r.recovery, r.p.store.SetRecovery, recovery)
}
