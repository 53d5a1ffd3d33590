package ratelimit

import (
	"net/netip"
	"testing"

	"rookery/internal/security/auth"
)

func TestTargets(t *testing.T) {
	from, who := netip.MustParseAddr("::ffff:10.0.3.7"), []auth.Identity{{Scheme: "digest", ID: "ann:hash"}, {Scheme: "x509", ID: "CN=a b"}}
	for text, want := range map[string]bool{
		"10.0.3.7": true, "10.0.3.8": false, "10.0.0.0/16": true, "10.0.0.0/24": false, "::1": false,
		"digest:ann": true, "digest:an": false, "sasl:ann": false, "x509:CN=a b": true, "0xff00000000000001": true, "0x1": false,
		"/": true, "/jobs": true, "/jobs/a": true, "/job": false, "/jobs/a/b": false,
	} {
		target, err := ParseTarget(text)
		got := target.HasClient(from, -0xffffffffffffff, who) || target.HasPath([]byte("/jobs/a"))
		if err != nil || got != want || target.String() != text {
			t.Errorf("%s is read as %v, %v, and matches: %v", text, target, err, got)
		}
	}
	for _, text := range []string{"", "ann", "digest:", "digest:ann:secret", "10.0.3.7:2181", "zk1", "0x", "0x0", "/jobs/", "/jobs/*", "ip:10.0.3.7"} {
		if target, err := ParseTarget(text); err == nil {
			t.Errorf("%q is read as %v", text, target)
		}
	}
}
