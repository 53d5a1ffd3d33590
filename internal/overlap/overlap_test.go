package overlap

import (
	"slices"
	"testing"
)

func TestEveryBatchIsProcessedOnceAndInOrder(t *testing.T) {
	var got, want []int
	line := Line[[]int]{Process: func(batch *[]int) { got, *batch = append(got, *batch...), (*batch)[:0] }}
	for i := range 5000 {
		want, *line.Filling() = append(want, i), append(*line.Filling(), i)
		if i%3 == 0 {
			line.Send()
		}
		if i%101 == 0 {
			line.Finish()
			if !slices.Equal(got, want) {
				t.Fatalf("after %d items, processed %v", len(want), got)
			}
		}
	}
}
