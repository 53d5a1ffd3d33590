package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestProxyAddresses(t *testing.T) {
	for value, want := range map[string]string{
		"10.0.0.7 , 10.1.0.0/16,[::1],fd00::/8,": "[10.0.0.7/32 10.1.0.0/16 ::1/128 fd00::/8] []",
		"":                                       "[] []",
		"0.0.0.0/0":                              "claim any address",
		"balancer.example.com":                   "is not an IP address",
		"10.0.0.7:2181":                          "is not an IP address",
		"10.0.0.7/8":                             "write 10.0.0.7 or 10.0.0.0/8",
		"::ffff:10.0.0.7":                        "as an IPv4 address",
	} {
		c, err := site{cfg: standalone + "rookery.proxyAddresses=" + value}.load(t)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Proxies, c.Warnings)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gives %s; want %s", value, got, want)
		}
	}
}
