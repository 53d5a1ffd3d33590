package membership

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"rookery/jute"
)

var errServerForm = errors.New("want HOST:QUORUM_PORT:ELECTION_PORT[:participant|:observer][;[CLIENT_HOST:]CLIENT_PORT], with an IPv6 host in brackets")

// IsKey reports whether Parse reads a key.
func IsKey(key string) bool {
	kind, _, numbered := strings.Cut(key, ".")
	return key == "version" || (numbered && (kind == "server" || kind == "group" || kind == "weight"))
}

// Parse reads the server.N, group.N, weight.N and version keys and ignores the
// rest. With none of them, the Config has no members. An error names its key.
func Parse(props map[string]string) (*Config, error) {
	c := &Config{Weights: map[ServerID]int64{}}
	for _, key := range slices.Sorted(maps.Keys(props)) {
		if !IsKey(key) {
			continue
		}
		if err := c.set(key, strings.TrimSpace(props[key])); err != nil {
			return nil, fmt.Errorf("%q is %q: %w", key, props[key], err)
		}
	}
	slices.SortFunc(c.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(c.Groups, func(a, b Group) int { return cmp.Compare(a.ID, b.ID) })
	if len(c.Members) > 0 && len(c.Voters()) == 0 {
		return nil, fmt.Errorf("server.%d is an observer, and no server is a participant", c.Members[0].ID)
	}
	if err := c.checkGroups(); err != nil {
		return nil, err
	}
	return c, nil
}

// ParseText reads what Text writes.
func ParseText(text []byte) (*Config, error) {
	props := map[string]string{}
	for line := range strings.Lines(string(text)) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		key, value, _ := strings.Cut(line, "=")
		key = strings.TrimSpace(key)
		if !IsKey(key) {
			return nil, fmt.Errorf("%q is not a server, group, weight or version key", key)
		}
		props[key] = value
	}
	return Parse(props)
}

func (c *Config) set(key, value string) error {
	if key == "version" {
		version, err := strconv.ParseUint(value, 16, 63)
		if err != nil {
			return errors.New("want a hexadecimal number, without 0x")
		}
		c.Version = jute.Zxid(version)
		return nil
	}
	kind, suffix, _ := strings.Cut(key, ".")
	number, err := strconv.ParseInt(suffix, 10, 64)
	if err != nil || number < 0 {
		return fmt.Errorf("the key must be %s.N, where N is a whole number from 0 up", kind)
	}
	switch kind {
	case "server":
		return c.addMember(ServerID(number), value)
	case "group":
		return c.addGroup(number, value)
	default:
		return c.addWeight(ServerID(number), value)
	}
}

func (c *Config) addMember(id ServerID, line string) error {
	if slices.ContainsFunc(c.Members, func(m Member) bool { return m.ID == id }) {
		return fmt.Errorf("server %d has two lines", id)
	}
	if strings.Contains(line, "|") {
		return errors.New("several addresses for one server (multiAddress) are not supported; keep one")
	}
	peerPart, clientPart, _ := strings.Cut(line, ";")
	member := Member{ID: id}
	if err := member.parsePeerPart(peerPart); err != nil {
		return err
	}
	if err := member.parseClientPart(strings.TrimSpace(clientPart)); err != nil {
		return err
	}
	c.Members = append(c.Members, member)
	return nil
}

func (m *Member) parsePeerPart(text string) error {
	host, fields, err := splitHost(text)
	if err != nil || len(fields) < 2 || len(fields) > 3 {
		return errServerForm
	}
	quorumPort, quorumErr := parsePort(fields[0])
	electionPort, electionErr := parsePort(fields[1])
	if err := cmp.Or(quorumErr, electionErr); err != nil {
		return err
	}
	if quorumPort == electionPort {
		return errors.New("the quorum port and the election port must differ")
	}
	m.QuorumAddr = net.JoinHostPort(host, strconv.Itoa(quorumPort))
	m.ElectionAddr = net.JoinHostPort(host, strconv.Itoa(electionPort))
	if len(fields) == 3 {
		role := strings.TrimSpace(fields[2])
		m.Observer = strings.EqualFold(role, "observer")
		if !m.Observer && !strings.EqualFold(role, "participant") {
			return fmt.Errorf("the role %q is neither participant nor observer", role)
		}
	}
	return nil
}

func (m *Member) parseClientPart(text string) error {
	if text == "" {
		return nil
	}
	if !strings.Contains(text, ":") {
		text = "0.0.0.0:" + text
	}
	host, fields, err := splitHost(text)
	if err != nil || len(fields) != 1 {
		return errServerForm
	}
	m.ClientHost = host
	m.ClientPort, err = parsePort(fields[0])
	return err
}

// splitHost takes the host off text, and splits the rest at its colons.
func splitHost(text string) (host string, fields []string, err error) {
	separator := ":"
	text, bracketed := strings.CutPrefix(strings.TrimSpace(text), "[")
	if bracketed {
		separator = "]:"
	}
	host, rest, found := strings.Cut(text, separator)
	host = strings.TrimSpace(host)
	// Text could not write these in a form that reads back the same.
	unwritable := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) || strings.ContainsRune(`[]\`, r) }
	if !found || host == "" || strings.ContainsFunc(host, unwritable) {
		return "", nil, errServerForm
	}
	return host, strings.Split(rest, ":"), nil
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func (c *Config) addGroup(id int64, list string) error {
	if slices.ContainsFunc(c.Groups, func(g Group) bool { return g.ID == id }) {
		return fmt.Errorf("group %d has two lines", id)
	}
	group := Group{ID: id}
	for field := range strings.SplitSeq(strings.TrimRight(list, ":"), ":") {
		server, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if err != nil {
			return errors.New("want server ids joined by colons, such as 1:2:3")
		}
		group.Servers = append(group.Servers, ServerID(server))
	}
	slices.Sort(group.Servers)
	c.Groups = append(c.Groups, group)
	return nil
}

func (c *Config) addWeight(id ServerID, text string) error {
	if _, repeated := c.Weights[id]; repeated {
		return fmt.Errorf("server %d has two weights", id)
	}
	weight, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("want a whole number from 0 to 2147483647")
	}
	c.Weights[id] = int64(weight)
	return nil
}

// checkGroups also gives each voter without a weight its default of 1.
func (c *Config) checkGroups() error {
	if len(c.Groups) == 0 && len(c.Weights) == 0 {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(c.Weights)) {
		if _, found := c.Member(id); !found {
			return fmt.Errorf("weight.%d has no server.%d line", id, id)
		}
	}
	groupOf := map[ServerID]int64{}
	for _, group := range c.Groups {
		for _, id := range group.Servers {
			member, found := c.Member(id)
			_, weighted := c.Weights[id]
			switch other, repeated := groupOf[id]; {
			case !found:
				return fmt.Errorf("group.%d lists server %d, which has no server.%d line", group.ID, id, id)
			case repeated:
				return fmt.Errorf("group.%d lists server %d, which is already in group.%d", group.ID, id, other)
			case member.Observer && !weighted:
				return fmt.Errorf("group.%d lists the observer %d; remove it or set weight.%d=0", group.ID, id, id)
			}
			groupOf[id] = group.ID
		}
	}
	for _, id := range c.Voters() {
		if _, grouped := groupOf[id]; !grouped {
			return fmt.Errorf("server.%d is in no group; with any group or weight key, every participant needs a group.N", id)
		}
		if _, weighted := c.Weights[id]; !weighted {
			c.Weights[id] = 1
		}
	}
	if !c.IsQuorum(func(ServerID) bool { return true }) {
		return errors.New("the group.N and weight.N keys leave no quorum even with every participant up")
	}
	return nil
}
