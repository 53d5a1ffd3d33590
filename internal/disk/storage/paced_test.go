package storage

import "testing"

type lagging struct{ stepwise }

func (*lagging) IsBehind() bool { return true }

func TestASnapshotThatIsBehindTakesLargeSteps(t *testing.T) {
	s, _ := newDisk(t).start()
	asked := 0
	_, err := s.SaveSnapshot(&lagging{stepwise{steps: catchUpStep/writeOutStep + 5}}, func() error { asked++; return nil })
	must(t, err)
	if asked != 1 {
		t.Errorf("waited for the disk %d times in one large step", asked)
	}
}
