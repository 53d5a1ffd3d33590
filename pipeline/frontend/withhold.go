package frontend

import "rookery/pipeline/message"

// withheld is what apply has posted since the connections were held, as far as it concerns them.
type withheld struct {
	// result has the deliveries, whose number the credits of their jobs bound, and the changes that may fire a watch.
	result *message.Result
	// toBeWatched are the paths of the watches that those deliveries set.
	toBeWatched map[string]struct{}
	// changeBytes counts the changes. overflowed means that they or the replies have passed their limit, and no more bytes are kept.
	changeBytes int
	overflowed  bool
}

func newWithheld(frontends int) withheld {
	return withheld{result: &message.Result{Deliveries: make([][]message.Delivery, frontends)}, toBeWatched: map[string]struct{}{}}
}

// withhold keeps the order of a Result's changes and deliveries.
func (f *Frontend) withhold(result *message.Result) {
	w, kept := &f.hold.withheld, 0
	for _, d := range result.Deliveries[f.index] {
		f.withholdChanges(result, result.Changes[kept:d.ChangesBefore])
		kept = d.ChangesBefore
		// A read's credit is for the reply that was expected, and another client may have made the value far larger.
		content := result.At(d.Bytes)
		w.overflowed = w.overflowed || len(w.result.Bytes)+len(content) > f.state.Limits.BytesInFlight+f.state.Limits.Withheld
		if w.overflowed {
			content = nil
		} else if d.Action == message.SetWatch {
			w.toBeWatched[string(content)] = struct{}{}
		}
		d.ChangesBefore, d.Bytes = len(w.result.Changes), w.result.Keep(content)
		w.result.Deliveries[f.index] = append(w.result.Deliveries[f.index], d)
	}
	f.withholdChanges(result, result.Changes[kept:])
}

func (f *Frontend) withholdChanges(result *message.Result, changes []message.Change) {
	w := &f.hold.withheld
	for i := 0; i < len(changes) && !w.overflowed; i++ {
		change, path := changes[i], result.At(changes[i].Path)
		if _, isAwaited := w.toBeWatched[string(path)]; isAwaited || f.watches.Concerns(path) {
			change.Path = w.result.Keep(path)
			w.result.Changes = append(w.result.Changes, change)
			w.changeBytes += message.ChangeSize + len(path)
			w.overflowed = w.changeBytes > f.state.Limits.Withheld
		}
	}
}

// discard empties w, and closes each connection that it had a delivery for. It makes no system call.
func (f *Frontend) discard(w *withheld) {
	deliveries := w.result.Deliveries[f.index]
	for i := range deliveries {
		if c := f.find(deliveries[i].Conn); c != nil {
			c.socket.Finish(errOutcomeUnknown)
		}
		f.account(&deliveries[i])
	}
	*w = newWithheld(len(f.state.Frontends))
}
