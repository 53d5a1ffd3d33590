package client

import (
	"fmt"
	"path"
	"strings"

	"rookery/internal/clientproto"
)

const configPath = "/zookeeper/config"

// chroot is the server's path of what the caller knows as "/". It is empty if there is none.
type chroot string

func (root chroot) toServer(p string) string {
	if p == "/" && root != "" {
		return string(root)
	}
	return string(root) + p
}

// toCaller reports false, and leaves p alone, if it is outside the chroot.
func (root chroot) toCaller(p string) (string, bool) {
	if p == string(root) {
		return "/", true
	}
	if rest, ok := strings.CutPrefix(p, string(root)); ok && strings.HasPrefix(rest, "/") {
		return rest, true
	}
	return p, false
}

// checkPath checks a path's shape. Which characters it may hold is the server's business.
func checkPath(p string) error {
	if !path.IsAbs(p) || path.Clean(p) != p {
		return fmt.Errorf(`%w: a path starts with "/" and has no empty, "." or ".." part`, ErrBadArguments)
	}
	return nil
}

func parseConnectString(text string) (addrs []string, root chroot, err error) {
	servers, rest := clientproto.SplitConnectString(text)
	if rest != "" {
		root = chroot("/" + rest)
		if err := checkPath(string(root)); err != nil {
			return nil, "", fmt.Errorf("connect string %q: %w", text, err)
		}
	}
	for _, server := range servers {
		address := clientproto.WithDefaultPort(server)
		if !clientproto.ValidAddress(address) {
			return nil, "", fmt.Errorf("connect string %q: %w: want HOST[:PORT],...[/CHROOT], with IPv6 addresses in brackets", text, ErrBadArguments)
		}
		addrs = append(addrs, address)
	}
	return addrs, root, nil
}
