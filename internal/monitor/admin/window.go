package admin

import (
	"sync"
	"time"

	"rookery/internal/monitor/figures"
)

// quantileWindow is the least that quantiles cover. They cover up to twice that if they are read as often.
const quantileWindow = time.Minute

// window keeps earlier statuses, so that quantiles can be of recent work at no cost to the request path.
type window struct {
	mu           sync.Mutex
	older, newer *figures.Status
	turned       time.Time
}

// start returns the status from which quantiles run, given the present one.
func (w *window) start(present *figures.Status, now time.Time) *figures.Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.newer == nil {
		w.older, w.newer, w.turned = new(figures.Status), present, now
	} else if now.Sub(w.turned) >= quantileWindow {
		w.older, w.newer, w.turned = w.newer, present, now
	}
	return w.older
}
