package admin

import (
	"context"
	"net/url"
	"sync"
	"time"

	"rookery/internal/monitor/top"
)

// Top is the action that reports on the whole ensemble.
func (m *Monitor) Top(context.Context, url.Values) (Outcome, error) {
	report := m.ofEnsemble.get(func() *top.Report {
		own := make(chan *top.Report, 1)
		go func() { own <- m.observer.Report(context.Background(), true) }()
		sealer := m.peerCipher()
		parts := askPeers(m, func(ctx context.Context, p *peer) *top.Report {
			part, err := p.top(ctx, sealer)
			if err != nil {
				return &top.Report{Members: []top.Member{{ID: int64(p.id), Error: err.Error()}}}
			}
			return part
		})
		return top.Merge(append(parts, <-own))
	})
	return Outcome{Fields: object{"top": report}}, nil
}

// TopHere is the action that reports on this server alone.
func (m *Monitor) TopHere(ctx context.Context, _ url.Values) (Outcome, error) {
	return Outcome{Fields: object{"top": m.observer.Report(ctx, true)}}, nil
}

// recent shares an answer among all who ask at about the same time, which bounds the work however many they are.
type recent[T any] struct {
	mu     sync.Mutex
	answer T
	until  time.Time
}

func (r *recent[T]) get(find func() T) T {
	const keptFor = 500 * time.Millisecond
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().After(r.until) {
		r.answer = find()
		r.until = time.Now().Add(keptFor)
	}
	return r.answer
}
