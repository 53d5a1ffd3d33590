package pipeline

import (
	"rookery/internal/replication"
)

func (r *replica) Origin() replication.Origin {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.origin
}

func (r *replica) SetOrigin(origin replication.Origin) error {
	extended := r.Origin()
	extended.Through = max(extended.Through, origin.Through)
	if origin.ID != 0 && origin == extended {
		return set(r, &r.origin, r.p.store.ExtendOrigin, origin)
	}
	return set(r, &r.origin, r.p.store.SetOrigin, origin)
}

func (r *replica) NewOriginID() replication.OriginID { return replication.OriginID(r.p.random() | 1) }

func (r *replica) SetAsideAtInstall() { r.p.store.SetAsideAtInstall() }
