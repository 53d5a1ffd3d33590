package membership

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"rookery/jute"
)

// WithVersion returns the same membership under another version.
func (c *Config) WithVersion(version jute.Zxid) *Config {
	other := *c
	other.Version = version
	return &other
}

// ClientAddr returns host:port, or "" if the line names no client port.
func (m Member) ClientAddr() string {
	if m.ClientPort == 0 {
		return ""
	}
	return net.JoinHostPort(m.ClientHost, strconv.Itoa(m.ClientPort))
}

// ParseList reads the membership of a bulk reconfig request: lines, or entries joined by commas.
func ParseList(list string) (*Config, error) {
	return ParseText([]byte(strings.ReplaceAll(list, ",", "\n")))
}

// Change returns the membership after an incremental reconfig request. leaving holds
// ids and joining server.N lines, joined by commas. A line for a member replaces its old one.
func (c *Config) Change(joining, leaving string) (*Config, error) {
	if len(c.Groups) > 0 {
		return nil, errors.New("a membership with groups can only be replaced as a whole")
	}
	next := &Config{Members: slices.Clone(c.Members)}
	remove := func(id ServerID) {
		next.Members = slices.DeleteFunc(next.Members, func(m Member) bool { return m.ID == id })
	}
	for _, entry := range entries(leaving) {
		id, err := strconv.ParseInt(entry, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%.200q is not a server id", entry)
		}
		remove(ServerID(id))
	}
	for _, entry := range entries(joining) {
		member, err := parseJoiner(entry)
		if err != nil {
			return nil, fmt.Errorf("%.200q: %w", entry, err)
		}
		remove(member.ID)
		if i := slices.IndexFunc(next.Members, member.sharesAddress); i >= 0 {
			return nil, fmt.Errorf("servers %d and %d have an address in common", member.ID, next.Members[i].ID)
		}
		next.Members = append(next.Members, member)
	}
	return ParseText(next.Text())
}

func entries(list string) (found []string) {
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			found = append(found, entry)
		}
	}
	return found
}

func parseJoiner(entry string) (Member, error) {
	key, line, _ := strings.Cut(entry, "=")
	// Java reads only what follows the key's last dot, so a bare id will do.
	var one Config
	if err := one.set("server."+strings.TrimSpace(key[strings.LastIndex(key, ".")+1:]), line); err != nil {
		return Member{}, err
	}
	if one.Members[0].ClientPort == 0 {
		return Member{}, errors.New("a server that joins needs a client port after a semicolon")
	}
	return one.Members[0], nil
}

// sharesAddress compares host names as written, because the sequence stage must not wait for the DNS. As in Java,
// loopback and wildcard addresses may repeat.
func (m Member) sharesAddress(other Member) bool {
	for _, addr := range []string{m.QuorumAddr, m.ElectionAddr, m.ClientAddr()} {
		host, _, _ := net.SplitHostPort(addr)
		ip, _ := netip.ParseAddr(host)
		if host == "localhost" || ip.IsLoopback() || ip.IsUnspecified() {
			continue
		}
		if slices.Contains([]string{other.QuorumAddr, other.ElectionAddr, other.ClientAddr()}, addr) {
			return true
		}
	}
	return false
}
