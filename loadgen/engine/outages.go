package engine

import (
	"cmp"
	"slices"
	"time"
)

// ShortestStall is the shortest silence of a server that counts as an Outage although no connection was lost.
const ShortestStall = 50 * time.Millisecond

// maxOutages bounds a thread's list. Past it, the shorter half is forgotten.
const maxOutages = 1 << 14

// Outage is a stretch in which some session always lacked a connection or an answer. It counts from the end of the warm-up.
type Outage struct{ From, To time.Duration }

// noteOutage records that a session has gone unserved from then until now.
func (t *thread) noteOutage(since time.Duration) {
	list, latest := t.totals.Outages, Outage{From: since - t.begin, To: t.Now - t.begin}
	for len(list) > 0 && list[len(list)-1].To >= latest.From {
		latest.From = min(latest.From, list[len(list)-1].From)
		list = list[:len(list)-1]
	}
	if len(list) == maxOutages {
		slices.SortFunc(list, func(a, b Outage) int { return cmp.Compare(b.To-b.From, a.To-a.From) })
		list = joinOutages(list[:maxOutages/2], nil)
	}
	list = append(list, latest)
	t.totals.Outages = list
}

// joinOutages puts two lists in order, and makes one outage of those that overlap.
func joinOutages(a, b []Outage) (joined []Outage) {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b Outage) int { return cmp.Compare(a.From, b.From) })
	for _, next := range all {
		if last := len(joined) - 1; last >= 0 && next.From <= joined[last].To {
			joined[last].To = max(joined[last].To, next.To)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}
