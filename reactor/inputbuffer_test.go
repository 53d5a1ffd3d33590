package reactor

import (
	"strings"
	"testing"
)

func TestAnInputBufferIsAsLargeAsItsCharge(t *testing.T) {
	tests := []struct{ length, want int }{
		{1, 64}, {64, 64}, {65, 128}, {256 << 10, 256 << 10}, {256<<10 + 1, 320 << 10}, {1<<20 + 1, 1280 << 10}, {100, 128}, {3, 64},
	}
	var reused *inputBuffer
	for _, tt := range tests {
		content := []byte(strings.Repeat("x", tt.length))
		reused = reused.replace(content)
		grown := (*inputBuffer)(nil).replace(content[:1]).extend(content[1:])
		for _, b := range []*inputBuffer{reused, grown} {
			if charge := inputBufferSize(b.length()); charge != tt.want || cap(b.bytes) != tt.want || string(b.bytes) != string(content) {
				t.Errorf("%d bytes are charged %d and take %d, want %d", tt.length, charge, cap(b.bytes), tt.want)
			}
		}
	}
}
