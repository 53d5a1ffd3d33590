package mpsc

import "testing"

func TestInboxKeepsEachProducersOrderAndLosesNoWakeUp(t *testing.T) {
	const producers, each = 8, 20_000
	type item struct{ producer, number int }
	inbox := NewInbox[item]()
	for producer := range producers {
		go func() {
			for number := range each {
				inbox.Push(item{producer, number})
			}
		}()
	}
	var next [producers]int
	var items []item
	for seen := 0; seen < producers*each; seen += len(items) {
		<-inbox.Ready()
		items = inbox.Drain(items)
		for _, got := range items {
			if got.number != next[got.producer] {
				t.Fatalf("got %+v, want number %d", got, next[got.producer])
			}
			next[got.producer]++
		}
	}
}

func TestCreditsRunOutByCountOrBytes(t *testing.T) {
	for _, cost := range []Cost{{Items: 2, Bytes: 1}, {Items: 1, Bytes: 1000}} {
		credits := NewCredits(Cost{Items: 2, Bytes: 10})
		credits.Reserve(cost)
		if credits.Available() {
			t.Errorf("credit is left after %+v", cost)
		}
		credits.Return(cost)
		if !credits.Available() || credits.Reserved() != (Cost{}) {
			t.Errorf("%+v is still reserved", credits.Reserved())
		}
	}
}
