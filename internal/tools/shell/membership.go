package shell

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"

	"rookery/client"
)

// memberLine matches a member that has a client port: its host, and what follows the semicolon.
var memberLine = regexp.MustCompile(`(?m)^server\.\d+=(\[[^]]*\]|[^:]*):.*;(.+)$`)

func showConfig(ctx context.Context, s *Shell, r request) (output, error) {
	data, stat, err := s.client.Config(ctx, s.oneShot(r))
	if err != nil {
		return output{}, err
	}
	out := line("%s", data)
	if r.has("c") {
		_, version, _ := strings.Cut(string(data), "version=")
		out = line("%s %s", version, connectString(string(data)))
	}
	return out.withData(data).with("connectString", connectString(string(data))).withStat(stat, r.has("s")), nil
}

// connectString names a member that listens on all its addresses by the host that its peers use.
func connectString(config string) string {
	var addrs []string
	for _, match := range memberLine.FindAllStringSubmatch(config, -1) {
		addr := match[2]
		if host, port, err := net.SplitHostPort(addr); err == nil && net.ParseIP(host).IsUnspecified() {
			addr = match[1] + ":" + port
		}
		addrs = append(addrs, addr)
	}
	return strings.Join(addrs, ",")
}

func reconfig(ctx context.Context, s *Shell, r request) (output, error) {
	split := func(flag string) []string {
		return strings.FieldsFunc(r.flags[flag], func(c rune) bool { return c == ',' })
	}
	options := client.ReconfigOptions{Joining: split("add"), Leaving: split("remove"), Members: split("members")}
	whole, err := r.only("file", "members")
	if err != nil || (whole != "") == (r.has("add") || r.has("remove")) {
		return output{}, errors.New("give -add and -remove, or else -members, or else -file")
	}
	if whole == "file" {
		options.Members, err = readMembers(r.flags["file"])
		if err != nil {
			return output{}, err
		}
	}
	if r.has("v") {
		version, err := strconv.ParseInt(strings.TrimPrefix(r.flags["v"], "0x"), 16, 64)
		if err != nil || version == 0 {
			return output{}, fmt.Errorf("-v is %q; want the hexadecimal version that config prints", r.flags["v"])
		}
		options.FromVersion = client.Zxid(version)
	}
	data, stat, err := s.client.Reconfig(ctx, options)
	if err != nil {
		return output{}, err
	}
	return line("Committed new configuration:\n%s", data).withData(data).withStat(stat, r.has("s")), nil
}

// readMembers returns a file's lines, but for comments and the version, which the leader assigns.
func readMembers(file string) (members []string, err error) {
	text, err := os.ReadFile(file)
	for entry := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		entry = strings.Join(strings.Fields(entry), "")
		if entry != "" && entry[0] != '#' && entry[0] != '!' && !strings.HasPrefix(entry, "version=") {
			members = append(members, entry)
		}
	}
	return members, err
}
