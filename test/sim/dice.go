package sim

import (
	"math/rand/v2"
	"time"
)

// dice make every choice of a run.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0x726f6f6b))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// upTo is never zero, so that a loop of waits always lets time pass.
func (d dice) upTo(most time.Duration) time.Duration { return 1 + time.Duration(d.Int64N(int64(most))) }

// spread is up to most, and is as likely to be in any of that many halvings of it. Both brief and long faults matter.
func (d dice) spread(most time.Duration, halvings int) time.Duration {
	return d.upTo(most >> d.IntN(halvings+1))
}

// Read gives a server its secrets.
func (d dice) Read(b []byte) (int, error) {
	for i := range b {
		b[i] = byte(d.Uint32())
	}
	return len(b), nil
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// weighted is a choice that is made weight times as often as one of weight 1.
type weighted[T any] struct {
	weight int
	choice T
}

func byWeight[T any](d dice, choices []weighted[T]) T {
	total := 0
	for _, c := range choices {
		total += c.weight
	}
	i := 0
	for left := d.IntN(total); left >= choices[i].weight; i++ {
		left -= choices[i].weight
	}
	return choices[i].choice
}
