package replication

import "testing"

func TestASecondRecoveryConcernsTheMembersOfBothEarlierEnsembles(t *testing.T) {
	first, second, stranger := Origin{ID: 1}, Origin{ID: 3, Start: 100 << 32}, Origin{ID: 5}
	r := Recovery{}.Next(100, first).Next(200, second)
	if !r.Concerns(first) || !r.Concerns(second) || !r.Concerns(Origin{}) || r.Concerns(stranger) {
		t.Errorf("%+v concerns the wrong members", r)
	}
}

func TestOnlyAWholeRecoveryIsRead(t *testing.T) {
	want := Recovery{Epoch: 7, Of: -9}
	if got := ParseRecovery(append(want.Encode(), "a later field"...)); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for i := range RecoverySize {
		damaged := want.Encode()
		damaged[i] ^= 1
		if ParseRecovery(damaged) != (Recovery{}) || ParseRecovery(want.Encode()[:i]) != (Recovery{}) {
			t.Errorf("damage at byte %d goes unnoticed", i)
		}
	}
}
