package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"rookery/internal/ratelimit"
	"rookery/internal/security/auth"
)

const (
	standalone = "dataDir=data\nclientPort=2181\n"
	limits     = "dataDir=data\ninitLimit=10\nsyncLimit=5\n"
	servers    = "server.1=zk1:2888:3888;2181\nserver.2=zk2:2888:3888;2182\nserver.3=zk3:2888:3888;2183\n"
	ensemble   = limits + servers
	withSASL   = "authProvider.1=" + saslProviderClass + "\n"
	jaasFlag   = "-Djava.security.auth.login.config=jaas.conf"
	digestJAAS = "Server {\n  org.apache.zookeeper.server.auth.DigestLoginModule required\n  user_bob=\"hunter2\";\n};\n"
	// password is in no error and no warning, which load checks for every test.
	password = "hunter2"
)

// site is the files and environment of one server.
type site struct {
	cfg, myid, dynamic, jaas string
	serverFlags, flags       string
	files, overrides, env    map[string]string
}

func (s site) load(t *testing.T) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, files := range []map[string]string{
		{"zoo.cfg": s.cfg, "data/myid": s.myid, "zoo.cfg.dynamic.10000000a": s.dynamic, "jaas.conf": s.jaas}, s.files,
	} {
		for name, content := range files {
			if content == "" {
				continue
			}
			if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	env := map[string]string{"SERVER_JVMFLAGS": s.serverFlags, "JVMFLAGS": s.flags}
	maps.Copy(env, s.env)
	config, err := Read("zoo.cfg", s.overrides, func(name string) string { return env[name] })
	messages := fmt.Sprint(err)
	if err == nil {
		messages = strings.Join(config.Warnings, "\n") + fmt.Sprintf("%q", config.Shown)
	}
	if strings.Contains(messages, password) || strings.Contains(messages, "\x1b") {
		t.Errorf("a secret or a control character is shown: %q", messages)
	}
	return config, err
}

func (s site) mustLoad(t *testing.T) *Config {
	t.Helper()
	config, err := s.load(t)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

var (
	defaultAdmin = Admin{
		CommandURL: "/commands", IdleTimeout: 30 * time.Second, RateLimit: 5 * time.Minute, Snapshot: true, Restore: true,
	}
	defaultNames = auth.NameMapping{Rules: []auth.NameRule{{}}}
)

func TestDefaults(t *testing.T) {
	got, err := Read("", map[string]string{"dataDir": "d", "clientPort": "0"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, got, &Config{
		DataDir: "d", DataLogDir: "d", ClientAddress: "0.0.0.0:0", ServerID: 1,
		Tick: 3 * time.Second, MinSessionTimeout: 6 * time.Second, MaxSessionTimeout: time.Minute,
		MaxClientCnxns: 60, MaxBuffer: 1<<20 - 1, SnapRetainCount: 3, SnapSizeLimitBytes: 4 << 30, PreAllocBytes: 64 << 20,
		FsyncWarning: time.Second, FourLetter: Whitelist{"srvr"}, Auth: auth.Options{DigestAlg: "SHA1", MaxIdentities: 1024, Names: defaultNames},
		Shown: map[string]string{"dataDir": "d", "clientPort": "0"}, Admin: defaultAdmin, Metrics: Metrics{RuntimeInfo: true},
		Limits: Limits{
			HandshakeTimeout: 10 * time.Second, MaxUnsentBytes: 64 << 20, MaxUnsentBytesInAll: 64 << 20, MaxUnfinishedBytesInAll: 32 << 20,
			MaxRequestsInFlight: 4096, MaxRequestsInFlightInAll: 65536, MaxWatchBytes: 256 << 20, MaxIdentities: 1024, MaxTLSHandshakes: 1024,
			DrainRate: 1000, DrainTime: 5 * time.Second,
		},
		ContainerCheckInterval: time.Minute, ContainerMaxPerMinute: 10000,
		Throttle: ratelimit.ThrottleSettings{FillCount: 1, FillTime: time.Millisecond, Weights: [...]int{3, 1, 2}, FreezeMillis: -1, DropIncrease: 0.02, DropDecrease: 0.002},
	})
}

func TestEveryHonouredKeyReachesItsField(t *testing.T) {
	const superDigest = "super:D/InIHSb7yEEbrWz8b9l71RjZJU="
	got := site{
		cfg: ensemble + withSASL + strings.Join(strings.Fields(`
			dataLogDir=log db.autocreate=false autopurge.purgeInterval=2 autopurge.snapRetainCount=7 snapCount=500
			snapSizeLimitInKb=3 preAllocSize=5 snapshot.compression.method=GZ snapshot.trust.empty=true forceSync=no
			fsync.warningthresholdms=20 tickTime=100 minSessionTimeout=50 maxSessionTimeout=9000 maxClientCnxns=11
			maxCnxns=12 clientTcpKeepAlive=TRUE 4lw.commands.whitelist=ruok,isro rookery.reactors=3
			extendedTypesEnabled=true enforceQuota=true quorumListenOnAllIPs=true tcpKeepAlive=true leaderServes=no
			cnxTimeout=70 reconfigEnabled=true skipACL=yes DigestAuthenticationProvider.enabled=false DigestAuthenticationProvider.digestAlg=SHA-256
			DigestAuthenticationProvider.superDigest=`+superDigest+` sasl.serverconfig=Mine superUser=root superUser.2=admin
			SASLAuthenticationProvider.superPassword=other letAnySaslUserDoX=any allowSaslFailedClients=true
			enforce.auth.enabled=true enforce.auth.schemes=sasl,ip ensembleAuthName=a,b
			rookery.handshakeTimeoutMs=1 rookery.maxUnsentBytes=100002 rookery.maxUnsentBytesInAll=100003
			rookery.maxUnfinishedBytesInAll=5000004 rookery.maxRequestsInFlight=5 rookery.maxRequestsInFlightInAll=6
			rookery.maxWatchBytes=100007 rookery.maxIdentities=8 rookery.maxTLSHandshakes=9 rookery.drainRate=13 rookery.drainTimeMs=14
			connection_throttle_tokens=21 connection_throttle_fill_count=22 connection_throttle_fill_time=23 connection_throttle_freeze_time=24
			connection_throttle_drop_increase=0.25 connection_throttle_drop_decrease=0.26 connection_throttle_decrease_ratio=0.27
			connection_throttle_weight_enabled=true connection_throttle_global_session_weight=30
			connection_throttle_local_session_weight=28 connection_throttle_renew_session_weight=29
			observerMasterPort=2191 audit.enable=true rookery.auditFile=audit.log X509AuthenticationProvider.superUser=CN=root
			admin.serverAddress=::1 admin.serverPort=81 admin.commandURL=/zk/ admin.idleTimeout=82 admin.rateLimiterIntervalInMS=83
			admin.snapshot.enabled=false admin.restore.enabled=false rookery.pprof=true metricsProvider.className=`+prometheusProviderClass+`
			metricsProvider.httpHost=127.0.0.1 metricsProvider.httpPort=71 metricsProvider.exportJvmInfo=false
			authProvider.e=`+authPackage+`EnsembleAuthenticationProvider`), "\n"),
		myid: "2", jaas: `Mine { ` + passwordModules[1] + ` required username="x" user_super="${secret}!"; };`,
		flags: jaasFlag + " -Dsecret=hunter2 -Djute.maxbuffer=0x200000 -Dznode.container.checkIntervalMs=30" +
			" -Dznode.container.maxPerMinute=40 -Dznode.container.maxNeverUsedIntervalMs=60",
	}.mustLoad(t)
	wantEqual(t, len(got.Ensemble.Members.Members), 3)
	const ms = time.Millisecond
	wantEqual(t, got, &Config{
		DataDir: "data", DataLogDir: "log", ClientAddress: "0.0.0.0:2182", ServerID: 2, Reconfig: true,
		Tick: 100 * ms, MinSessionTimeout: 50 * ms, MaxSessionTimeout: 9000 * ms,
		MaxClientCnxns: 11, MaxCnxns: 12, MaxBuffer: 2 << 20, ClientTCPKeepAlive: true,
		PurgeInterval: 2 * time.Hour, SnapRetainCount: 7, SnapCount: 500, SnapSizeLimitBytes: 3072, PreAllocBytes: 5120,
		SnapshotCompression: "gz", TrustEmptySnapshot: true, NoAutoCreate: true, NoSync: true, FsyncWarning: 20 * ms,
		FourLetter: Whitelist{"ruok", "isro"}, ExtendedTypes: true, EnforceQuota: true, Reactors: 3,
		ContainerCheckInterval: 30 * ms, ContainerMaxPerMinute: 40, ContainerMaxNeverUsed: 60 * ms,
		Limits: Limits{
			HandshakeTimeout: ms, MaxUnsentBytes: 100002, MaxUnsentBytesInAll: 100003, MaxUnfinishedBytesInAll: 5000004,
			MaxRequestsInFlight: 5, MaxRequestsInFlightInAll: 6, MaxWatchBytes: 100007, MaxIdentities: 8, MaxTLSHandshakes: 9,
			DrainRate: 13, DrainTime: 14 * time.Millisecond,
		},
		Throttle: ratelimit.ThrottleSettings{
			Tokens: 21, FillCount: 22, FillTime: 23 * ms, FreezeMillis: 24, DropIncrease: 0.25, DropDecrease: 0.26, DecreaseRatio: 0.27,
			Weighted: true, Weights: [...]int{30, 28, 29},
		},
		Auth: auth.Options{
			SkipACL: true, SuperDigest: superDigest, DigestAlg: "SHA-256", DigestDisabled: true, SASLProvider: true,
			SASLUsers: map[string]string{"super": "hunter2!"}, SuperUsers: []string{"root", "admin"},
			SASLSuperPassword: "other", AnySASLUserID: "any", AllowSASLFailed: true, RequiredSchemes: []string{"sasl", "ip"},
			EnsembleProvider: true, EnsembleNames: []string{"a", "b"}, MaxIdentities: 8,
			Names: defaultNames, X509SuperUser: "CN=root",
		},
		Shown: got.Shown, Audit: true, AuditFile: "audit.log", Metrics: Metrics{Address: "127.0.0.1:71"},
		Admin: Admin{Socket: "data/admin.sock", Address: "[::1]:81", Asked: true, Pprof: true, CommandURL: "/zk", IdleTimeout: 82 * ms, RateLimit: 83 * ms},
		Ensemble: &Ensemble{
			Members: got.Ensemble.Members, File: "zoo.cfg", MinVoters: 2, InitLimit: 10, SyncLimit: 5,
			ListenOnAllIPs: true, TCPKeepAlive: true, ConnectTimeout: 70 * ms, ObserverMasterPort: 2191,
		},
	})
}

func TestPrecedence(t *testing.T) {
	tests := []struct {
		name string
		site site
		want int
	}{
		{"a prefixed key in the file counts", site{cfg: standalone + "zookeeper.maxCnxns=1"}, 1},
		{"a flag beats a key that Java does not read", site{cfg: standalone + "zookeeper.maxCnxns=1", serverFlags: "-Xmx1g -Dzookeeper.maxCnxns=2"}, 2},
		{"JVMFLAGS beats SERVER_JVMFLAGS", site{cfg: standalone, serverFlags: "-Dzookeeper.maxCnxns=2", flags: "-Dzookeeper.maxCnxns=3"}, 3},
		{"the file beats a flag", site{cfg: standalone + "maxCnxns=4", flags: "-Dzookeeper.maxCnxns=3"}, 4},
		{"the last duplicate wins", site{cfg: standalone + "maxCnxns=4\nmaxCnxns=5"}, 5},
		{"an override beats the file", site{cfg: standalone + "maxCnxns=4", overrides: map[string]string{"maxCnxns": "6"}}, 6},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) { wantEqual(t, tt.site.mustLoad(t).MaxCnxns, tt.want) })
	}
	t.Run("jute.maxbuffer in the file yields to the flag that Java uses", func(t *testing.T) {
		wantEqual(t, site{cfg: standalone + "jute.maxbuffer=7"}.mustLoad(t).MaxBuffer, 7)
		wantEqual(t, site{cfg: standalone + "jute.maxbuffer=7", flags: "-Djute.maxbuffer=8"}.mustLoad(t).MaxBuffer, 8)
	})
	t.Run("a flag does not move the data from where Java keeps it", func(t *testing.T) {
		wantEqual(t, site{cfg: standalone, flags: "-Dzookeeper.dataLogDir=other"}.mustLoad(t).DataLogDir, "data")
	})
}

func TestWhitelist(t *testing.T) {
	for value, want := range map[string][3]bool{
		"":            {true, false, false},
		"stat, ruok,": {true, true, false},
		"*":           {true, true, true},
		"ruok, *":     {true, true, true},
	} {
		list := site{cfg: standalone + "4lw.commands.whitelist=" + value}.mustLoad(t).FourLetter
		wantEqual(t, [3]bool{list.Allows("srvr"), list.Allows("ruok"), list.Allows("mntr")}, want)
		wantEqual(t, list.Allows("kill"), false)
	}
}

func TestClientAddressAndMode(t *testing.T) {
	const lone = "server.7=localhost:2888:3888;127.0.0.1:2187\n"
	tests := []struct {
		name, want string
		site       site
		replicated bool
	}{
		{name: "bound to one address", want: "127.0.0.1:2181", site: site{cfg: standalone + "clientPortAddress=127.0.0.1"}},
		{name: "IPv6 with brackets", want: "[::1]:2181", site: site{cfg: standalone + "clientPortAddress=[::1]"}},
		{name: "IPv6 without brackets", want: "[::1]:2181", site: site{cfg: standalone + "clientPortAddress=::1"}},
		{name: "one line is standalone", want: "127.0.0.1:2187", site: site{cfg: limits + lone, myid: "7"}},
		{name: "one line needs no myid", want: "127.0.0.1:2187", site: site{cfg: limits + lone}},
		{name: "another server's line gives no port", want: "0.0.0.0:2181", site: site{cfg: standalone + lone, myid: "1"}},
		{name: "the line narrows a wildcard", want: "127.0.0.1:2187", site: site{cfg: limits + lone + "clientPort=2187\nclientPortAddress=0.0.0.0", myid: "7"}},
		{name: "a name agrees with its address", want: "127.0.0.1:2187", site: site{cfg: limits + lone + "clientPort=2187\nclientPortAddress=localhost", myid: "7"}},
		{name: "one line can be an ensemble", want: "127.0.0.1:2187", site: site{cfg: limits + lone + "standaloneEnabled=false", myid: "7"}, replicated: true},
		{name: "lines without client ports", want: "0.0.0.0:9", site: site{cfg: limits + "clientPort=9\nserver.0=a:1:2\nserver.1=b:1:2", myid: "0"}, replicated: true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := tt.site.mustLoad(t)
			wantEqual(t, got.ClientAddress, tt.want)
			wantEqual(t, got.Ensemble != nil, tt.replicated)
		})
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := site{
		cfg:  "# Zürich\n" + limits + withSASL + "4lw.commands.whitelist=ruok,\\\n  mntr\ndynamicConfigFile=zoo.cfg.dynamic.10000000a\n",
		myid: "3\n", dynamic: servers, jaas: "// Users\n" + digestJAAS, flags: jaasFlag,
	}
	want := clean.mustLoad(t)
	wantEqual(t, want.Ensemble.Members.Version, 0x10000000a)
	wantEqual(t, want.FourLetter, Whitelist{"ruok", "mntr"})
	wantEqual(t, want.Auth.SASLUsers, map[string]string{"bob": password})

	for name, save := range map[string]func(string) string{
		"CRLF":             strings.NewReplacer("\n", "\r\n").Replace,
		"CR":               strings.NewReplacer("\n", "\r").Replace,
		"stray spaces":     strings.NewReplacer("\\\n", "\\\n", "\n", " \t\n\n  ", "=", " = ").Replace,
		"BOM":              func(s string) string { return "\ufeff" + s },
		"no final newline": strings.TrimSpace,
		"UTF-16": func(s string) string {
			encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return encoded
		},
	} {
		t.Run(name, func(t *testing.T) {
			saved := site{cfg: save(clean.cfg), myid: save(clean.myid), dynamic: save(clean.dynamic), jaas: save(clean.jaas), flags: jaasFlag}
			wantEqual(t, saved.mustLoad(t), want)
		})
	}
}

func TestWellKnownDeploymentsLoad(t *testing.T) {
	lines := func(s string) string { return strings.Join(strings.Fields(s), "\n") + "\n" }
	bitnami := lines(`tickTime=2000 maxCnxns=0 preAllocSize=65536 snapCount=100000 maxSessionTimeout=40000 reconfigEnabled=false
		quorumListenOnAllIPs=false clientPort=2181 autopurge.purgeInterval=0`) + "4lw.commands.whitelist=srvr, mntr\n" + ensemble
	for name, deployment := range map[string]site{
		"official image": {myid: "1", cfg: lines(`dataDir=data dataLogDir=datalog tickTime=2000 initLimit=5 syncLimit=2
			autopurge.snapRetainCount=3 autopurge.purgeInterval=0 maxClientCnxns=60 standaloneEnabled=true admin.enableServer=true
			server.1=localhost:2888:3888;2181`), flags: "-Dzookeeper.log.dir=/logs -Dzookeeper.jmx.log4j.disable=true"},
		"Bitnami": {myid: "1", cfg: bitnami, flags: "-Xmx1024m -Dzookeeper.electionPortBindRetry=0"},
		"Bitnami with logins": {myid: "1", cfg: bitnami + withSASL + "requireClientAuthScheme=sasl\nclient.secure=true",
			jaas: "Client { org.apache.zookeeper.server.auth.DigestLoginModule required username=\"bob\" password=\"hunter2\"; };\n" + digestJAAS, serverFlags: jaasFlag},
		"Kafka": {cfg: standalone + "maxClientCnxns=0\nadmin.enableServer=false"},
		"Solr":  {myid: "1", cfg: ensemble + lines("tickTime=2000 clientPort=2181 4lw.commands.whitelist=mntr,conf,ruok autopurge.purgeInterval=1")},
		"ClickHouse": {myid: "1", dynamic: servers, cfg: lines(`dataDir=data tickTime=2000 initLimit=30000 syncLimit=10 maxClientCnxns=2000
			maxSessionTimeout=60000000 snapCount=3000000 preAllocSize=131072 autopurge.purgeInterval=1 autopurge.snapRetainCount=10
			leaderServes=yes standaloneEnabled=false dynamicConfigFile=zoo.cfg.dynamic.10000000a`)},
		"Pulsar": {flags: "-Djute.maxbuffer=10485760", cfg: lines(`dataDir=data/zookeeper clientPort=2181 autopurge.purgeInterval=1 forceSync=yes
			admin.enableServer=true admin.serverPort=9990 serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
			sslQuorum=false portUnification=false metricsProvider.httpPort=8000
			metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider`)},
	} {
		t.Run(name, func(t *testing.T) {
			got := deployment.mustLoad(t)
			wantEqual(t, got.ClientAddress, "0.0.0.0:2181")
			if warnings := strings.Join(got.Warnings, "\n"); strings.Contains(warnings, "unknown") {
				t.Errorf("a known key is called unknown: %s", warnings)
			}
		})
	}
}
