// Package config reads a server's settings from where ZooKeeper keeps them:
// zoo.cfg, -D flags, myid, the dynamic config file and the JAAS file.
//
// A setting that bears on security or on what counts as a quorum is honoured,
// or Read fails. No error or warning holds a secret. Only DynamicFiles writes.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rookery/internal/model/membership"
	"rookery/internal/model/session"
	"rookery/internal/ratelimit"
	"rookery/internal/security/auth"
	"rookery/internal/security/tlsconf"
)

// Config is a checked set of settings, with every default filled in.
type Config struct {
	DataDir, DataLogDir string
	// ClientAddress is the host:port to listen on. The host 0.0.0.0 means every
	// interface, IPv6 included; the port 0 means any free one. It is "" if
	// there is only SecureClientAddress.
	ClientAddress string
	// SecureClientAddress takes only TLS. It is "" if there is no such port.
	SecureClientAddress string
	// IPv4Only keeps every port off IPv6.
	IPv4Only bool
	// ClientPortUnification lets ClientAddress take TLS too.
	ClientPortUnification bool
	// ClientTLS is nil unless a client port takes TLS.
	ClientTLS *tlsconf.Source
	// Proxies are the addresses whose connections to a client port begin with a PROXY header.
	Proxies []netip.Prefix

	Tick, MinSessionTimeout, MaxSessionTimeout time.Duration
	// MaxClientCnxns is per address and MaxCnxns in all. Zero is no limit.
	MaxClientCnxns, MaxCnxns int
	MaxBuffer                int
	ClientTCPKeepAlive       bool
	Limits                   Limits
	Throttle                 ratelimit.ThrottleSettings
	RateLimits               []ratelimit.Rule

	SessionPasswords session.Policy
	// SessionSecret is the content of rookery.sessionSecretFile, or nil.
	SessionSecret []byte

	// PurgeInterval is zero if old files are kept until space runs short. With NeverPurge they are kept then too.
	PurgeInterval   time.Duration
	NeverPurge      bool
	SnapRetainCount int
	// SnapCount is zero if not set.
	SnapCount int
	// SnapSizeLimitBytes is zero if the log's size never causes a snapshot.
	SnapSizeLimitBytes int64
	PreAllocBytes      int64
	// SnapshotCompression is "", "gz" or "snappy".
	SnapshotCompression string
	// NoSnapshotDigest and NoSnapshotZxid leave out a part of a snapshot's trailer, as Java's settings do.
	NoSnapshotDigest, NoSnapshotZxid bool
	TrustEmptySnapshot               bool
	// NoAutoCreate is db.autocreate=false: a server with no data must not vote
	// unless it finds an "initialize" file.
	NoAutoCreate bool
	NoSync       bool
	FsyncWarning time.Duration

	FourLetter Whitelist
	Auth       auth.Options
	Audit      bool
	// JSONLog is rookery.logFormat=json.
	JSONLog bool
	// AuditFile is "" for standard error.
	AuditFile string
	Admin     Admin
	Metrics   Metrics

	NamespaceFigures NamespaceFigures

	ExtendedTypes, EnforceQuota bool
	// ContainerMaxNeverUsed is zero if a container that never had a child stays.
	ContainerCheckInterval, ContainerMaxNeverUsed time.Duration
	ContainerMaxPerMinute                         int

	// Reactors is zero for one per core.
	Reactors int
	// EpochLength, if not zero, ends each epoch after that many txns instead of
	// four billion, so that a rollover can be rehearsed.
	EpochLength int

	// ServerID is the number in myid. A standalone server has 1, which Java puts
	// in the top byte of its session ids.
	ServerID membership.ServerID
	// Reconfig is reconfigEnabled.
	Reconfig bool
	// Ensemble is nil for a standalone server.
	Ensemble *Ensemble

	// Shown holds the settings that were given, with *** for each secret.
	Shown map[string]string
	// Warnings are for the log, one line each.
	Warnings []string
}

// Network returns the name that package net wants for the server's ports.
func (c *Config) Network() string {
	if c.IPv4Only {
		return "tcp4"
	}
	return "tcp"
}

// Ensemble holds the settings of a replicated server.
type Ensemble struct {
	// Members is the committed membership. Next is one that has been proposed, or nil. One of them includes this server.
	Members, Next *membership.Config
	// File is zoo.cfg, or "".
	File string
	// MinVoters is the fewest voters that a reconfiguration may leave. With standaloneEnabled,
	// a single voter would become a standalone server at its next start.
	MinVoters int
	// InitLimit and SyncLimit are in ticks.
	InitLimit, SyncLimit                       int
	ListenOnAllIPs, TCPKeepAlive, LeaderServes bool
	ConnectTimeout                             time.Duration
	// ReadOnly lets a server with no quorum serve the clients that allow it.
	ReadOnly bool
	// LocalSessions keeps a new session on its server. With UpgradeSessions, its first ephemeral makes it global.
	LocalSessions, UpgradeSessions bool
	// ObserverMasterPort is where followers serve observers, or zero.
	ObserverMasterPort int

	// SSLQuorum dials with TLS and accepts only TLS. PortUnification accepts both kinds of connection.
	SSLQuorum, PortUnification bool
	// TLS is nil unless SSLQuorum or PortUnification is set.
	TLS *tlsconf.Source
	// SASL is nil unless servers log in to each other.
	SASL *auth.Peers
}

// Whitelist is the set of four-letter words that a server may answer.
type Whitelist []string

// Allows reports whether word may be answered. ZooKeeper's own scripts depend
// on srvr, so it always may.
func (w Whitelist) Allows(word string) bool {
	return word == "srvr" || slices.Contains(w, word)
}

// reader holds what Read knows so far.
type reader struct {
	Config
	file     string
	getenv   func(string) string
	settings map[string]setting

	// The rest are settings that count only in combination with others.
	ensemble                      Ensemble
	memberLines                   []setting
	clientHost                    string
	clientPort                    int
	standaloneEnabled             bool
	createDirs                    bool
	secretFile                    string
	peerType, dynamicFile         string
	requireSASL, enforceAuth      bool
	enforcedSchemes               []string
	digestEnabled, digestProvider bool
	secureHost                    string
	securePort                    int
	clientTLS, peerTLS            tlsSettings
	fipsMode                      bool
	admin, metrics                listener
	adminHTTPS, adminClientAuth   bool
	auditClass                    string
	requiredScheme                string
	jvmTLSRules                   []setting
	metricsTLS                    metricsTLSSettings
	loginSettings
	revocationSettings
	properties map[string]string
}

func newReader(file string) *reader {
	return &reader{file: file, settings: map[string]setting{}, Config: Config{Shown: map[string]string{}}}
}

// Read returns the settings in file, which may be "". The zoo.cfg keys in
// overrides replace the file's. Unless getenv is nil, the -D flags in
// SERVER_JVMFLAGS, JVMFLAGS and Java's other variables count too.
func Read(file string, overrides map[string]string, getenv func(string) string) (*Config, error) {
	r := newReader(file)
	if err := r.gather(overrides, getenv); err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		r.applyKeys, r.checkStartScripts, r.finishStorage, r.finishSessions, r.finishLimits, r.finishPasswords, r.finishMembers,
		r.finishClientTLS, r.finishPeerTLS, r.finishHTTP, r.finishMetricsTLS, r.finishRevocation, r.finishAdminSocket, r.warnOfIdleTLS, r.checkJVMTLSRules,
		r.readJAAS, r.finishClientLogins, r.finishPeerLogins, r.finishAuth, r.finishAudit,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	config := r.Config // A copy lets the collector free the reader, which holds the text of every secret.
	return &config, nil
}

// applyKeys reports every bad value at once.
func (r *reader) applyKeys() error {
	var errs []error
	for _, k := range keys {
		if k.fallback != "" {
			errs = append(errs, k.apply(r, setting{name: k.name, value: k.fallback}))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.settings)) {
		s := r.settings[name]
		r.Shown[name] = s.value
		if s.maybeSecret() {
			r.Shown[name] = "***"
		}
		k := findKey(name)
		if k == nil {
			errs = append(errs, r.unknownKey(s))
			continue
		}
		if err := k.apply(r, s); err != nil {
			errs = append(errs, fmt.Errorf("%v: %w", s, err))
		}
	}
	return errors.Join(errs...)
}

func (r *reader) finishStorage() error {
	if r.DataDir == "" {
		return r.missing("dataDir", "name the folder for this server's data")
	}
	r.DataLogDir = cmp.Or(r.DataLogDir, r.DataDir)
	r.NeverPurge = r.isSet("autopurge.purgeInterval") && r.PurgeInterval == 0
	if r.createDirs {
		return nil
	}
	for _, dir := range []string{r.DataDir, r.DataLogDir} {
		if _, err := os.Stat(filepath.Join(dir, "version-2")); err != nil {
			return fmt.Errorf("%v: %w; create the folder", r.settings["datadir.autocreate"], printable(err))
		}
	}
	return nil
}

func (r *reader) finishSessions() error {
	r.MinSessionTimeout = cmp.Or(r.MinSessionTimeout, 2*r.Tick)
	r.MaxSessionTimeout = cmp.Or(r.MaxSessionTimeout, 20*r.Tick)
	if r.MinSessionTimeout > r.MaxSessionTimeout {
		return fmt.Errorf("minSessionTimeout is %d and maxSessionTimeout only %d in %s; by default they are 2 and 20 times tickTime",
			r.MinSessionTimeout.Milliseconds(), r.MaxSessionTimeout.Milliseconds(), r.source())
	}
	return nil
}

func (r *reader) missing(name, advice string) error {
	for other := range r.settings {
		if other != name && strings.EqualFold(other, name) {
			advice = quoteIfOdd(other) + " does not count, since keys are case-sensitive"
		}
	}
	return fmt.Errorf("%s is not set in %s; %s", name, r.source(), advice)
}

func (r *reader) isSet(name string) bool {
	_, set := r.settings[name]
	return set
}

func (r *reader) source() string {
	if r.file == "" {
		return overridesSource
	}
	return quoteIfOdd(r.file)
}

func (r *reader) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
