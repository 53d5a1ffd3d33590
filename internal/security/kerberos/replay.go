package kerberos

import (
	"crypto/sha256"
	"sync"
)

// rememberedLogins bounds a replayCache, at under 10 MiB.
const rememberedLogins = 1 << 17

type fingerprint [16]byte

// replayCache forgets its oldest login when full, so that no user can lock the
// others out by filling it.
type replayCache struct {
	mu   sync.Mutex
	seen map[fingerprint]struct{}
	// order is a ring once it is full, with its oldest entry at oldest.
	order  []fingerprint
	oldest int
}

// add reports whether authenticator is new.
func (c *replayCache) add(authenticator []byte) bool {
	sum := sha256.Sum256(authenticator)
	added := fingerprint(sum[:])
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, repeated := c.seen[added]; repeated {
		return false
	}
	if c.seen == nil {
		c.seen = map[fingerprint]struct{}{}
	}
	if len(c.order) < rememberedLogins {
		c.order = append(c.order, added)
	} else {
		delete(c.seen, c.order[c.oldest])
		c.order[c.oldest], c.oldest = added, (c.oldest+1)%rememberedLogins
	}
	c.seen[added] = struct{}{}
	return true
}
