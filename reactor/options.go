package reactor

import (
	"cmp"
	"log/slog"

	"rookery/internal/scheduler"
)

// Options configure a Group.
type Options struct {
	// Loops is the number of loops, at least one.
	Loops int
	// Now reads the monotonic clock. Any goroutine may call it.
	Now    func() scheduler.Instant
	Logger *slog.Logger
	// MaxConns and MaxConnsPerAddress refuse further connections. Zero is no limit.
	MaxConns, MaxConnsPerAddress int
	// MaxUnsent closes a connection that is given more to send while this many bytes still wait, beside its largest message.
	MaxUnsent int
	// MaxUnsentInAll closes connections that have stalled or are far behind. HasRoom turns false at half of it.
	MaxUnsentInAll int
	// MaxUnfinishedInAll bounds the input that receivers have left. Past it, connections take turns to send large messages.
	MaxUnfinishedInAll int
	Sizes              Sizes
}

// Sizes are the amounts at which a loop changes what it does, in bytes unless they count connections. A field that
// is zero takes its default, which suits a real server. Tests shrink them to reach back-pressure with small messages.
type Sizes struct {
	// Read is the most that is read from a socket at once, which bounds a connection's turn.
	Read int
	// SmallInput is the unfinished input that any connection may hold, and the size of a read past MaxUnfinishedInAll.
	SmallInput int
	// Admitted is how many connections may finish large messages at once past MaxUnfinishedInAll.
	// The loops share it equally, but each admits at least two.
	Admitted int

	// HighWater is the unsent output at which a connection's input is no longer consumed.
	HighWater int
	// SmallOutput takes the place of HighWater while the group has no room.
	SmallOutput int
	// Burst is how much output may wait for the end of a batch.
	Burst int
	// Flush is the size of the write buffer at which FlushIfLarge sends it.
	Flush int
	// Chunk is the size of the pieces in which output is kept once a socket has refused it.
	Chunk int
	// FarBehind is more than a connection that was paused in time has waiting, beside its largest message.
	FarBehind int
	// LeastProgress is what a peer must read every two seconds, or it counts as stalled.
	LeastProgress int

	// Releases is how many closed connections are released in one batch, and how many get their last output
	// at a time. Each costs as much as serving a request, so a mass close would otherwise stall the rest.
	Releases int
}

// DefaultAdmitted is what a zero Sizes.Admitted stands for.
const DefaultAdmitted = 16

func (s Sizes) withDefaults() Sizes {
	s.Read = cmp.Or(s.Read, 64<<10)
	s.SmallInput = min(cmp.Or(s.SmallInput, 2<<10), s.Read)
	s.Admitted = cmp.Or(s.Admitted, DefaultAdmitted)
	s.HighWater = cmp.Or(s.HighWater, 256<<10)
	s.SmallOutput = min(cmp.Or(s.SmallOutput, 64<<10), s.HighWater)
	s.Burst = cmp.Or(s.Burst, 16<<10)
	s.Flush = cmp.Or(s.Flush, 1<<20)
	s.Chunk = cmp.Or(s.Chunk, 64<<10)
	s.FarBehind = cmp.Or(s.FarBehind, 5<<19)
	s.LeastProgress = cmp.Or(s.LeastProgress, 32<<10)
	s.Releases = cmp.Or(s.Releases, 32)
	return s
}
