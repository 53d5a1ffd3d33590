package admin

import "testing"

func TestColonsAreSpacedOutsideStringsOnly(t *testing.T) {
	if got, want := string(spaceColons([]byte(`{"a\":\\": "b: \\", "c": 1}`))), `{"a\":\\" : "b: \\", "c" : 1}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
