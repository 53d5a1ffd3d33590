package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"rookery/internal/security/tlsconf"
)

// Admin holds the settings of the AdminServer.
type Admin struct {
	// Address is the host:port to listen on, or "" for no AdminServer.
	Address string
	// Asked is false if the AdminServer is on only by default.
	Asked bool
	// CommandURL starts with a slash and does not end with one, so the root is "".
	CommandURL string
	// RateLimit is the least time between two snapshots, or two restores.
	IdleTimeout, RateLimit   time.Duration
	Snapshot, Restore, Pprof bool
	// TLS is nil for plain HTTP. With PortUnification, plain HTTP is accepted too.
	TLS             *tlsconf.Source
	PortUnification bool
	// Socket is the path of the admin socket, or "" for none. SocketAsked is false if that is only the default.
	Socket      string
	SocketAsked bool
}

// Metrics holds the settings of the Prometheus endpoint.
type Metrics struct {
	// Address is the host:port of plain HTTP, and SecureAddress that of TLS. Each is "" if there is no such port.
	Address, SecureAddress string
	// TLS is for SecureAddress. With PortUnification, that accepts plain HTTP too.
	TLS             *tlsconf.Source
	PortUnification bool
	RuntimeInfo     bool
}

// listener is a port that may be off.
type listener struct {
	enabled bool
	host    string
	port    int
}

func (l listener) address() string {
	if !l.enabled {
		return ""
	}
	return net.JoinHostPort(l.host, strconv.Itoa(l.port))
}

func httpKeys() []key {
	return []key{
		{"admin.enableServer", "true", guard, boolean(func(r *reader) *bool { return &r.admin.enabled })},
		{"admin.serverAddress", anyHost, guard, host(func(r *reader) *string { return &r.admin.host })},
		{"admin.serverPort", "8080", guard, number(0, maxPort, func(r *reader) *int { return &r.admin.port })},
		{"admin.commandURL", "/commands", 0, commandURL},
		{"admin.idleTimeout", "30000", 0, millis(1, func(r *reader) *time.Duration { return &r.Admin.IdleTimeout })},
		{"admin.rateLimiterIntervalInMS", "300000", 0, millis(0, func(r *reader) *time.Duration { return &r.Admin.RateLimit })},
		{"admin.snapshot.enabled", "true", guard, boolean(func(r *reader) *bool { return &r.Admin.Snapshot })},
		{"admin.restore.enabled", "true", guard, boolean(func(r *reader) *bool { return &r.Admin.Restore })},
		{"rookery.pprof", "false", guard | eitherFlag, boolean(func(r *reader) *bool { return &r.Admin.Pprof })},
		{adminSocketKey, "", guard | eitherFlag, path(func(r *reader) *string { return &r.Admin.Socket })},
		{"admin.forceHttps", "false", guard, boolean(func(r *reader) *bool { return &r.adminHTTPS })},
		{"admin.portUnification", "false", guard, boolean(func(r *reader) *bool { return &r.Admin.PortUnification })},
		{"admin.needClientAuth", "false", guard, boolean(func(r *reader) *bool { return &r.adminClientAuth })},

		{"metricsProvider.className", "", fileOnly, metricsProvider},
		{"metricsProvider.httpHost", anyHost, fileOnly | guard, host(func(r *reader) *string { return &r.metrics.host })},
		{"metricsProvider.httpPort", "7000", fileOnly, number(0, maxPort, func(r *reader) *int { return &r.metrics.port })},
		{"metricsProvider.exportJvmInfo", "true", fileOnly, boolean(func(r *reader) *bool { return &r.Metrics.RuntimeInfo })},
	}
}

var plainURLPath = regexp.MustCompile(`^(?:/[\w~-][\w.~-]*)*/?$`)

func commandURL(r *reader, s setting) error {
	r.Admin.CommandURL = strings.TrimSuffix(s.value, "/")
	if !plainURLPath.MatchString(s.value) {
		return errors.New("want a path such as /commands" + commentAdvice(s))
	}
	return nil
}

const prometheusProviderClass = "org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider"

func metricsProvider(r *reader, s setting) error {
	switch s.value {
	case prometheusProviderClass:
		r.metrics.enabled = true
	case "org.apache.zookeeper.metrics.impl.DefaultMetricsProvider", "org.apache.zookeeper.metrics.impl.NullMetricsProvider":
	default:
		return fmt.Errorf("only ZooKeeper's own providers are supported, such as %s", prometheusProviderClass)
	}
	return nil
}

func (r *reader) finishHTTP() (err error) {
	for name := range r.settings {
		r.Admin.Asked = r.Admin.Asked || strings.HasPrefix(name, "admin.")
	}
	// A program that embeds a server does not expect it to open port 8080.
	r.admin.enabled = r.admin.enabled && (r.file != "" || r.Admin.Asked)
	r.Admin.Address, r.Metrics.Address = r.admin.address(), r.metrics.address()
	cause := r.settings["admin.portUnification"]
	switch {
	case !r.admin.enabled:
		return nil
	case r.adminHTTPS:
		cause, r.Admin.PortUnification = r.settings["admin.forceHttps"], false
	case r.adminClientAuth:
		return fmt.Errorf("%v: plain HTTP has no certificates; set admin.forceHttps=true", r.settings["admin.needClientAuth"])
	case !r.Admin.PortUnification:
		return nil
	}
	options := r.peerTLS.Options
	options.ClientAuth, options.VerifyClient = tls.NoClientCert, false
	if r.adminClientAuth {
		options.ClientAuth = tls.RequireAndVerifyClientCert
	}
	r.Admin.TLS, err = r.loadTLS(cause, peerTLSPrefix, &r.peerTLS, options, false)
	return err
}
