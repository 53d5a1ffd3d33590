package config

import (
	"fmt"
	"net/netip"
	"strings"
)

// proxyAddresses takes no host names, since whoever controls DNS could then claim any address.
func proxyAddresses(r *reader, s setting) error {
	for _, item := range splitList(s.value) {
		listed, err := netip.ParsePrefix(item)
		if address, addressErr := netip.ParseAddr(strings.Trim(item, "[]")); addressErr == nil {
			listed, err = address.Prefix(address.BitLen())
		}
		switch {
		case err != nil:
			return fmt.Errorf("%.64q is not an IP address or a network such as 10.0.0.0/24%s", item, commentAdvice(s))
		case listed.Addr().Is4In6():
			return fmt.Errorf("write %.64q as an IPv4 address", item)
		case listed != listed.Masked():
			return fmt.Errorf("%.64q could mean one host or a network; write %v or %v", item, listed.Addr(), listed.Masked())
		case listed.Bits() == 0:
			r.warnf("%v lets anyone who can reach a client port claim any address", s)
		}
		r.Proxies = append(r.Proxies, listed)
	}
	return nil
}
