package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestRateLimits(t *testing.T) {
	got := site{cfg: standalone + "rookery.rateLimit.a=5\t/my jobs\r\nrookery.rateLimit.b = 7  10.0.0.9/24 \n"}.mustLoad(t)
	wantEqual(t, fmt.Sprint(got.RateLimits), "[{/my jobs 5} {10.0.0.0/24 7}]")
	for value, want := range map[string]string{
		"5": "then a target", "/jobs 5": "whole number", "0 /jobs": "from 1 to", "5 zk1": "none of these", "5 /jobs # slow": "a line of its own", "9 /same": "the same target",
	} {
		_, err := Read("", map[string]string{"dataDir": "d", "clientPort": "1", "rookery.rateLimit.a": "1 /same", "rookery.rateLimit.b": value}, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", value, err, want)
		}
	}
}
