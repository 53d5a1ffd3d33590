package mpsc

import "sync/atomic"

// Cost is an amount of queued work.
type Cost struct {
	Items, Bytes int64
}

// Credits bounds queued work in count and in bytes.
type Credits struct {
	limit        Cost
	items, bytes atomic.Int64
}

// NewCredits returns Credits with nothing reserved.
func NewCredits(limit Cost) *Credits { return &Credits{limit: limit} }

// Available reports whether a producer may start on more work. Producers ask
// first and Reserve what they then built, so the limit can be passed by one
// batch per producer, and no batch is too large to ever fit.
func (c *Credits) Available() bool {
	return c.items.Load() < c.limit.Items && c.bytes.Load() < c.limit.Bytes
}

// Reserve counts work that is about to be pushed.
func (c *Credits) Reserve(cost Cost) {
	c.items.Add(cost.Items)
	c.bytes.Add(cost.Bytes)
}

// Return gives back what Reserve took.
func (c *Credits) Return(cost Cost) { c.Reserve(Cost{Items: -cost.Items, Bytes: -cost.Bytes}) }

// Reserved returns the work now counted.
func (c *Credits) Reserved() Cost { return Cost{Items: c.items.Load(), Bytes: c.bytes.Load()} }
