package clientproto

import (
	"net"
	"strconv"
	"strings"
)

const defaultPort = "2181"

// SplitConnectString splits "host:port,host:port/chroot" into its servers and what
// follows the first slash. It removes spaces and checks nothing.
func SplitConnectString(text string) (servers []string, afterSlash string) {
	hosts, afterSlash, _ := strings.Cut(strings.TrimSpace(text), "/")
	for server := range strings.SplitSeq(hosts, ",") {
		servers = append(servers, strings.TrimSpace(server))
	}
	return servers, afterSlash
}

// WithDefaultPort adds ZooKeeper's usual port to a server that names none.
func WithDefaultPort(server string) string {
	if _, _, err := net.SplitHostPort(server); err != nil {
		return server + ":" + defaultPort
	}
	return server
}

// ValidAddress reports whether address has a host and a port from 1 to 65535. An IPv6 host must be in brackets.
func ValidAddress(address string) bool {
	host, port, _ := net.SplitHostPort(address) // On an error both are empty.
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number != 0 && host != ""
}
