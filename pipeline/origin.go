package pipeline

import (
	"encoding/binary"
	"io"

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

func (r *replica) NewOriginID() replication.OriginID {
	var random [8]byte
	if _, err := io.ReadFull(r.p.options.Random, random[:]); err != nil {
		panic("pipeline: the source of randomness has failed: " + err.Error()) // crypto/rand never does.
	}
	return replication.OriginID(binary.BigEndian.Uint64(random[:]) | 1)
}

func (r *replica) SetAsideAtInstall() { r.p.store.SetAsideAtInstall() }
