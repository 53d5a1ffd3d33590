package heap

import "testing"

func TestGarbagePercent(t *testing.T) {
	const mib = 1 << 20
	tests := []struct {
		name                       string
		live, scannable, perSecond uint64
		want                       int
	}{
		{name: "before the first collection", want: 100},
		{name: "a small heap keeps the default", live: 16 * mib, want: 100},
		{name: "a middling tree gets the least room", live: 160 * mib, scannable: mib, perSecond: 4 * mib, want: 10},
		{name: "a large tree under steady writes", live: 2000 * mib, scannable: 20 * mib, perSecond: 4 * mib, want: 7},
		{name: "many connections keep the default", live: 800 * mib, scannable: 760 * mib, want: 100},
		{name: "large writes are collected once a second", live: 2000 * mib, perSecond: 1000 * mib, want: 50},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := garbagePercent(tt.live, tt.scannable, tt.perSecond); got != tt.want {
				t.Errorf("got %d%%, want %d%%", got, tt.want)
			}
		})
	}
}
