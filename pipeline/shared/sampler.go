package shared

import (
	"math"
	"math/rand/v2"
	"time"

	"rookery/internal/scheduler"
)

// SamplingPeriod is how often a Sampler adapts to the load.
const SamplingPeriod = 500 * time.Millisecond

// Sampler picks about a fixed number of requests in each period, at the cost of one subtraction for each of the others.
// While there are no more than that, it picks them all.
//
// Each request takes up a length on a line, and is picked if one of some random marks falls in it. The length is the request's
// bytes plus those of an average one, so that neither a few large requests nor many small ones go unseen. The gaps between the
// marks are exponential. So no pattern of requests can slip between them, and their mean can change at any time without bias.
type Sampler struct {
	// left is the distance to the next mark, and base the length that every request has.
	left, base int
	turn       scheduler.Instant

	// gap is the mean distance between marks, or zero to pick every request.
	gap    float64
	random *rand.Rand
	// taken counts the picks of this period, which stand for that many requests and bytes.
	quota, taken    int
	requests, bytes float64
}

// NewSampler returns a Sampler that picks about quota requests in a period, which must be at least 8.
func NewSampler(quota int, seed uint64) Sampler {
	return Sampler{quota: quota, random: rand.New(rand.NewPCG(seed, 0))}
}

// Advance comes before each batch of requests.
func (s *Sampler) Advance(now scheduler.Instant) {
	if now >= s.turn {
		s.adapt(now)
	}
}

func (s *Sampler) adapt(now scheduler.Instant) {
	s.gap, s.base = 0, 0
	if s.requests > float64(s.quota) && now < s.turn+SamplingPeriod {
		s.base = int(s.bytes / s.requests)
		s.gap = 2 * s.bytes / (0.75 * float64(s.quota))
	}
	s.turn, s.taken, s.requests, s.bytes = now+SamplingPeriod, 0, 0, 0
	s.Pass()
}

// Picks reports whether a request of that size is picked. If so, Take or Pass must follow.
func (s *Sampler) Picks(size int) bool {
	s.left -= s.base + size
	return s.left < 0
}

// Pass declines the request that has been picked.
func (s *Sampler) Pass() {
	s.left = 0
	if s.gap > 0 {
		s.left = int(s.random.ExpFloat64() * s.gap)
	}
}

// Take returns how many requests the one that has been picked stands for.
func (s *Sampler) Take(size int) (weight float64) {
	weight = 1
	if s.gap > 0 {
		weight = -1 / math.Expm1(-float64(s.base+size)/s.gap)
	}
	s.taken++
	s.requests += weight
	s.bytes += weight * float64(size)
	if s.taken >= s.quota && s.taken%(s.quota/8) == 0 { // The load has jumped.
		s.gap = 4 * max(s.gap, s.bytes/s.requests)
	}
	s.Pass()
	return weight
}
