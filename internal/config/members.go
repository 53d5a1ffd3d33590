package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rookery/internal/model/membership"
)

const (
	anyHost            = "0.0.0.0"
	standaloneServerID = 1
	// maxExtendedServerID excludes 255: a server's id is the top byte of its session ids,
	// and 0xff in that byte of an ephemeral owner marks a TTL node.
	maxExtendedServerID = 254
)

func (r *reader) finishMembers() error {
	members, source, err := r.readMembers()
	if err != nil {
		return err
	}
	voters := len(members.Voters())
	switch {
	case voters == 0 && r.dynamicFile != "":
		// Running standalone instead would take writes that the ensemble never sees.
		return fmt.Errorf("%v: that file has no server.N line", r.settings["dynamicConfigFile"])
	case r.standaloneEnabled && len(members.Members) <= 1:
		return r.finishStandalone(members)
	case voters == 0:
		return fmt.Errorf("%v: there is no server.N line in %s", r.settings["standaloneEnabled"], source)
	case r.standaloneEnabled && voters == 1:
		return fmt.Errorf("%s has observers and only one participant; set standaloneEnabled=false to allow that", source)
	}
	r.ServerID, err = r.readMyID()
	if err != nil {
		return fmt.Errorf("a server in an ensemble needs the N of its server.N line in a myid file: %w", err)
	}
	next, err := r.readNext(members)
	if err != nil {
		return err
	}
	self, found := members.Member(r.ServerID)
	if !found && next != nil {
		self, found = next.Member(r.ServerID)
	}
	if !found {
		return fmt.Errorf("%s says %d, but %s has no server.%d line", quoteIfOdd(r.myIDPath()), r.ServerID, source, r.ServerID)
	}
	if r.ExtendedTypes && r.ServerID > maxExtendedServerID {
		return fmt.Errorf("%v: server ids then stop at %d, and %s says %d",
			r.settings["extendedTypesEnabled"], maxExtendedServerID, quoteIfOdd(r.myIDPath()), r.ServerID)
	}
	if r.peerType != "" && (r.peerType == "observer") != self.Observer {
		r.warnf("%v is overruled by the role in the server.%d line", r.settings["peerType"], r.ServerID)
	}
	if r.ensemble.ReadOnly {
		r.FourLetter = append(r.FourLetter, "isro") // Read-only clients ask it to find a server with a quorum.
	}
	if voters == 2 {
		r.warnf("%s has two participants, so the loss of either stops the ensemble; use three", source)
	}
	ensemble := r.ensemble
	ensemble.Members, ensemble.Next, ensemble.File, ensemble.MinVoters = members, next, r.file, 1
	if r.standaloneEnabled {
		ensemble.MinVoters = 2
	}
	r.Ensemble = &ensemble
	return errors.Join(
		r.checkLimit("initLimit", ensemble.InitLimit, 10),
		r.checkLimit("syncLimit", ensemble.SyncLimit, 5),
		r.checkRewritable(),
		r.chooseClientAddress(self))
}

// finishStandalone still looks at a single server line, which is where the
// official container image puts the client port.
func (r *reader) finishStandalone(members *membership.Config) error {
	r.ServerID = standaloneServerID
	if len(members.Members) == 0 {
		return r.chooseClientAddress(membership.Member{})
	}
	only := members.Members[0]
	id, err := r.readMyID()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, hasPort := r.settings["clientPort"]; hasPort && (err != nil || id != only.ID) {
		return r.chooseClientAddress(membership.Member{})
	}
	return r.chooseClientAddress(only)
}

func (r *reader) checkLimit(name string, ticks, usual int) error {
	if ticks == 0 {
		return r.missing(name, fmt.Sprintf("an ensemble needs it, and %d is usual", usual))
	}
	if int64(ticks)*r.Tick.Milliseconds() > maxInt {
		return fmt.Errorf("%v: that many ticks are over the limit of %d ms", r.settings[name], maxInt)
	}
	return nil
}

// observerMasterPort takes Java's -1 for none.
func observerMasterPort(r *reader, s setting) error {
	port, err := parseNumber(s, -1, maxPort)
	r.ensemble.ObserverMasterPort = int(max(port, 0))
	return err
}

// memberLine keeps a line for readMembers, which checks them as a whole.
func memberLine(r *reader, s setting) error {
	r.memberLines = append(r.memberLines, s)
	return nil
}

// readMembers also returns the name of the file that lists the members.
func (r *reader) readMembers() (members *membership.Config, source string, err error) {
	lines := map[string]string{}
	for _, s := range r.memberLines {
		if r.dynamicFile != "" && s.name != "version" {
			return nil, "", fmt.Errorf("%v: with dynamicConfigFile set, this line belongs in that file", s)
		}
		lines[s.name] = s.value
	}
	source = r.source()
	if r.dynamicFile != "" {
		source = quoteIfOdd(r.dynamicFile)
		lines, err = r.readDynamicFile()
		if err != nil {
			return nil, "", fmt.Errorf("%v: %w", r.settings["dynamicConfigFile"], err)
		}
	}
	members, err = membership.Parse(lines)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", source, err)
	}
	return members, source, nil
}

func (r *reader) readDynamicFile() (map[string]string, error) {
	inFile, err := readProperties(r.dynamicFile)
	if err != nil {
		return nil, err
	}
	lines := map[string]string{}
	for _, s := range settingsOf(inFile, "that file") {
		if !membership.IsKey(s.name) {
			return nil, fmt.Errorf("%v is not a server.N, group.N or weight.N line", s)
		}
		lines[s.name] = s.value
	}
	suffix := strings.TrimPrefix(filepath.Ext(r.dynamicFile), ".")
	if _, err := strconv.ParseUint(suffix, 16, 63); err == nil {
		if inside, found := lines["version"]; found && !strings.EqualFold(inside, suffix) {
			return nil, fmt.Errorf("the file's name gives the version %s, but it holds version=%q; remove that line", suffix, inside)
		}
		lines["version"] = suffix
	}
	return lines, nil
}

func (r *reader) myIDPath() string { return filepath.Join(r.DataDir, "myid") }

func (r *reader) readMyID() (membership.ServerID, error) {
	content, err := readText(r.myIDPath())
	if err != nil {
		return 0, err
	}
	line, _, _ := strings.Cut(strings.TrimSpace(content), "\n")
	id, err := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
	if err != nil || id < 0 {
		return 0, fmt.Errorf("%s holds %.64q; want a whole number from 0 up", quoteIfOdd(r.myIDPath()), line)
	}
	return membership.ServerID(id), nil
}

var hostName = regexp.MustCompile(`^[\w.-]+$`)

func host(to field[string]) applier {
	return func(r *reader, s setting) error {
		name := strings.TrimSuffix(strings.TrimPrefix(s.value, "["), "]")
		if _, err := netip.ParseAddr(name); err != nil && !hostName.MatchString(name) {
			return errors.New("want a host name or an IP address, without a port" + commentAdvice(s))
		}
		*to(r) = name
		return nil
	}
}

// chooseClientAddress reconciles clientPort and clientPortAddress with the end
// of this server's own line. Where both give a value, they must agree.
func (r *reader) chooseClientAddress(self membership.Member) error {
	port, hasPort := r.settings["clientPort"]
	host, hasHost := r.settings["clientPortAddress"]
	inLine := net.JoinHostPort(self.ClientHost, strconv.Itoa(self.ClientPort))
	disagrees := func(s setting) error {
		return fmt.Errorf("%v: the server.%d line gives the client address %s; make them agree", s, self.ID, inLine)
	}
	switch {
	case !hasPort && self.ClientPort == 0:
		// An address without its port may have been meant for the secure one.
		if _, secure := r.settings["secureClientPort"]; !secure || hasHost {
			return r.missing("clientPort", "2181 is usual")
		}
	case self.ClientPort == 0:
		r.ClientAddress = net.JoinHostPort(cmp.Or(r.clientHost, anyHost), strconv.Itoa(r.clientPort))
	case hasPort && r.clientPort != self.ClientPort:
		return disagrees(port)
	case hasHost && !net.ParseIP(r.clientHost).IsUnspecified() && !sameHost(r.clientHost, self.ClientHost):
		return disagrees(host)
	default:
		r.ClientAddress = inLine
	}
	return nil
}

func sameHost(a, b string) bool {
	if strings.EqualFold(a, b) {
		return true
	}
	// A name that does not resolve has no address in common with another.
	ofA, _ := net.LookupIP(a)
	ofB, _ := net.LookupIP(b)
	return slices.ContainsFunc(ofA, func(ip net.IP) bool { return slices.ContainsFunc(ofB, ip.Equal) })
}
