package learn

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"rookery/jute"
)

func TestAWideTreeIsSampled(t *testing.T) {
	names := make([]string, 400)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	o, read := newObservation(), 0
	err := o.survey("/app", func(znodes []string, visit func(string, jute.Stat, []string)) error {
		read += len(znodes)
		for _, znode := range znodes {
			if strings.Count(znode, "/") < 3 {
				visit(znode, jute.Stat{NumChildren: int32(len(names))}, names)
			} else {
				visit(znode, jute.Stat{DataLength: 7}, nil)
			}
		}
		return nil
	})
	if c := o.classes["/app/*/*"]; err != nil || read > levelSample+401 || math.Abs(c.leaves/160_000-1) > 0.03 || c.parents != 400 || c.stored.mean() != 7 {
		t.Errorf("after %d reads: %+v, %v", read, c, err)
	}
}
