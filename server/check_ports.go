//go:build linux

package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"rookery/internal/config"
	"rookery/internal/fourletter"
	"rookery/internal/model/membership"
)

// answerTime is how long Check waits for a server that has the client port.
const answerTime = 5 * time.Second

// CheckedPort is a port that a server would open.
type CheckedPort struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

type probedPort struct {
	CheckedPort
	// optional is a port that the server does without. followsName is one that it binds once its host's name leads here.
	optional, followsName bool
	resolved              netip.AddrPort
	err                   error
}

func ownLine(c *config.Config) membership.Member {
	self, found := c.Ensemble.Members.Member(c.ServerID)
	if !found {
		self, _ = c.Ensemble.Next.Member(c.ServerID) // The settings have it in one of the two.
	}
	return self
}

// probePorts tries the ports in the order in which start opens them. A test compares the list with a running server's.
func probePorts(ctx context.Context, c *config.Config) (ports []probedPort) {
	add := func(name, address string, port probedPort) {
		if address != "" {
			port.CheckedPort = CheckedPort{name, address}
			port.resolved, port.err = tryBind(ctx, c.Network(), address)
			ports = append(ports, port)
		}
	}
	add("client", c.ClientAddress, probedPort{})
	add("secure client", c.SecureClientAddress, probedPort{})
	add("AdminServer", c.Admin.Address, probedPort{optional: !c.Admin.Asked})
	add("metrics", c.Metrics.Address, probedPort{})
	add("secure metrics", c.Metrics.SecureAddress, probedPort{})
	if c.Ensemble == nil {
		return ports
	}
	addPeerPort := func(name, address string) {
		host, number, _ := net.SplitHostPort(address)
		if c.Ensemble.ListenOnAllIPs {
			address = ":" + number
		}
		add(name, address, probedPort{followsName: net.ParseIP(host) == nil})
	}
	self := ownLine(c)
	addPeerPort("election", self.ElectionAddr)
	if self.Observer {
		return ports
	}
	addPeerPort("quorum", self.QuorumAddr)
	if number := c.Ensemble.ObserverMasterPort; number != 0 {
		host, _, _ := net.SplitHostPort(self.QuorumAddr)
		addPeerPort("observer master", net.JoinHostPort(host, strconv.Itoa(number)))
	}
	return ports
}

// tryBind binds the socket that Listen makes, and stops before it listens. Such a socket
// takes no connection, and with SO_REUSEADDR it does not stand in the way of a server that is starting.
func tryBind(ctx context.Context, network, address string) (resolved netip.AddrPort, err error) {
	errBound := errors.New("bound")
	listen := net.ListenConfig{Control: func(family, endpoint string, socket syscall.RawConn) error {
		wanted, err := net.ResolveTCPAddr("tcp", endpoint) // It is numeric by now.
		if err != nil {
			return err
		}
		host := cmp.Or(wanted.AddrPort().Addr().Unmap(), netip.IPv4Unspecified())
		resolved = netip.AddrPortFrom(host, uint16(wanted.Port))
		controlErr := socket.Control(func(fd uintptr) { err = syscall.Bind(int(fd), socketAddress(family, resolved)) })
		return cmp.Or(controlErr, err, errBound)
	}}
	_, err = listen.Listen(ctx, network, address)
	if errors.Is(err, errBound) {
		err = nil
	}
	return resolved, err
}

func socketAddress(family string, endpoint netip.AddrPort) syscall.Sockaddr {
	host, port := endpoint.Addr(), int(endpoint.Port())
	switch {
	case family == "tcp4":
		return &syscall.SockaddrInet4{Port: port, Addr: host.As4()}
	case host.IsUnspecified():
		return &syscall.SockaddrInet6{Port: port}
	}
	address := &syscall.SockaddrInet6{Port: port, Addr: host.As16()}
	if link, err := net.InterfaceByName(host.Zone()); err == nil {
		address.ZoneId = uint32(link.Index)
	}
	return address
}

func (p probedPort) overlaps(other probedPort) bool {
	a, b := p.resolved, other.resolved
	return a.Port() != 0 && a.Port() == b.Port() && (a.Addr() == b.Addr() || a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}

// freedByStop returns a test of whether a port that is in use is the running server's.
// If that server's process cannot be seen, every port is taken to be.
func freedByStop(client probedPort, answers bool, lockHolder int) func(probedPort) bool {
	if !answers && lockHolder == 0 {
		return func(probedPort) bool { return false }
	}
	holders := listeners()
	running := []int{lockHolder}
	if answers {
		running = append(running, holders[client.resolved.Port()]...)
	}
	isRunning := func(processes []int) bool {
		return slices.ContainsFunc(processes, func(process int) bool { return slices.Contains(running, process) })
	}
	seen := slices.ContainsFunc(slices.Collect(maps.Values(holders)), isRunning)
	return func(port probedPort) bool { return !seen || isRunning(holders[port.resolved.Port()]) }
}

func (r *Report) judgePorts(ports []probedPort, isFreed func(probedPort) bool) {
	for i, port := range ports {
		r.Ports = append(r.Ports, port.CheckedPort)
		err := port.err
		if errors.Is(err, syscall.EADDRINUSE) && isFreed(port) {
			err = nil
		}
		if same := slices.IndexFunc(ports[:i], port.overlaps); same >= 0 {
			err = fmt.Errorf("%s is the %s port too", port.Address, ports[same].Name)
		}
		_, unresolved := errors.AsType[*net.DNSError](err)
		switch {
		case err == nil:
		case port.optional:
			r.warn("the server would run without its %s: %v", port.Name, err)
		case port.followsName && (unresolved || errors.Is(err, syscall.EADDRNOTAVAIL)):
			r.warn("the %s port would open only once its name leads to this machine: %v", port.Name, err)
		default:
			r.refuse("%s port: %v", port.Name, err)
		}
	}
}

// runningServer is a Rookery or Java server that answers on a client port. One without a quorum gives no version or mode.
type runningServer struct{ address, version, mode string }

func (s *runningServer) String() string {
	if s.mode == "" {
		return "a server answers on " + s.address
	}
	return fmt.Sprintf("version %.40q answers on %s as %.20q", s.version, s.address, s.mode)
}

// findRunning asks whoever has a client port for srvr, which Java and Rookery always allow. It returns nil if that is neither.
func findRunning(ctx context.Context, c *config.Config, ports []probedPort) *runningServer {
	port := ports[0]
	if !errors.Is(port.err, syscall.EADDRINUSE) {
		return nil
	}
	host := port.resolved.Addr()
	if host.IsUnspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	var secure *tls.Config
	if c.ClientAddress == "" {
		// The server's certificate need not name this address, and srvr sends no secret.
		secure = c.ClientTLS.Client(host.String(), nil, slog.New(slog.DiscardHandler))
		secure.VerifyConnection = nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	address := netip.AddrPortFrom(host, port.resolved.Port()).String()
	answer, err := fourletter.Ask(ctx, address, "srvr", secure)
	values := fourletter.ParseSrvr(answer)
	// A certificate that is only for servers gets an alert.
	failure, failed := errors.AsType[*net.OpError](err)
	if values["Mode"] == "" && !strings.Contains(answer, "not currently serving") && (!failed || failure.Op != "remote error") {
		return nil
	}
	return &runningServer{address: address, version: values.Version(), mode: values["Mode"]}
}
