package config

import (
	"strings"
	"testing"
)

func TestErrorsNameTheCause(t *testing.T) {
	const dynamic = limits + "dynamicConfigFile=zoo.cfg.dynamic.10000000a\n"
	const kerberos = `Server { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true keyTab="/k"; };`
	tests := []struct {
		name, want string
		site       site
	}{
		{"no file", "zoo.cfg: no such file", site{}},
		{"a folder", "zoo.cfg: is a directory", site{files: map[string]string{"zoo.cfg/x": "x"}}},
		{"not text", "zoo.cfg holds NUL bytes", site{cfg: "d\x00a\x00"}},
		{"too large", "over the limit", site{cfg: strings.Repeat("#", maxFileBytes+1)}},
		{"bad escape", `zoo.cfg, line 3: want KEY=VALUE`, site{cfg: standalone + `dataLogDir=c:\users`}},
		{"value without a key", `zoo.cfg, line 3: want KEY=VALUE`, site{cfg: standalone + "=hunter2\n"}},
		{"no dataDir", "dataDir is not set in zoo.cfg", site{cfg: "clientPort=1"}},
		{"dataDir in the wrong case", "datadir does not count", site{cfg: "datadir=d"}},
		{"path in Latin-1", "save the file as UTF-8", site{cfg: standalone + "dataLogDir=donn\xe9es"}},
		{"empty dataDir", `dataDir="" in zoo.cfg: want a path`, site{cfg: "dataDir=\nclientPort=1"}},
		{"no port", "clientPort is not set in zoo.cfg", site{cfg: "dataDir=d"}},
		{"port too large", `clientPort="65536" in zoo.cfg: want a whole number from 0 to 65535`, site{cfg: "clientPort=65536"}},
		{"trailing comment", "a comment needs a line of its own", site{cfg: standalone + "tickTime=2000 # ms"}},
		{"zero tick", `tickTime="0"`, site{cfg: standalone + "tickTime=0"}},
		{"control characters stay text", `tickTime="\x1b[2J"`, site{cfg: standalone + "tickTime=\x1b[2J"}},
		{"bad flag", `jute.maxbuffer="4M" in JVMFLAGS`, site{cfg: standalone, flags: "-Djute.maxbuffer=4M"}},
		{"quoted flags", "starts with a quote", site{cfg: standalone, flags: `"-Dzookeeper.enforceQuota=true"`}},
		{"argument file", `argument file "opts"`, site{cfg: standalone, flags: "@opts"}},
		{"address with a port", "without a port", site{cfg: standalone + "clientPortAddress=localhost:2181"}},
		{"empty address", `clientPortAddress=""`, site{cfg: standalone + "clientPortAddress="}},
		{"crossed timeouts", "minSessionTimeout is 6000 and maxSessionTimeout only 10", site{cfg: standalone + "maxSessionTimeout=10"}},
		{"unknown compression", `snapshot.compression.method="zstd"`, site{cfg: standalone + "snapshot.compression.method=zstd"}},
		{"folders must exist", "data/version-2: no such file", site{cfg: standalone + "datadir.autocreate=false"}},

		{"no myid", "myid file: data/myid: no such file", site{cfg: ensemble}},
		{"bad myid", `data/myid holds "one"`, site{cfg: ensemble, myid: "one"}},
		{"myid not listed", "data/myid says 4, but zoo.cfg has no server.4 line", site{cfg: ensemble, myid: "4"}},
		{"bad server line", `zoo.cfg: "server.4" is "zk4"`, site{cfg: ensemble + "server.4=zk4", myid: "1"}},
		{"no initLimit", "initLimit is not set", site{cfg: "dataDir=data\nsyncLimit=1\n" + servers, myid: "1"}},
		{"endless syncLimit", `syncLimit="2000000000"`, site{cfg: ensemble + "syncLimit=2000000000", myid: "1"}},
		{"ports disagree", `clientPort="2181" in zoo.cfg: the server.2 line gives the client address 0.0.0.0:2182`, site{cfg: ensemble + "clientPort=2181", myid: "2"}},
		{"a line may not widen the address", `clientPortAddress="127.0.0.1"`, site{cfg: ensemble + "clientPortAddress=127.0.0.1", myid: "2"}},
		{"ensemble of none", "no server.N line", site{cfg: standalone + "standaloneEnabled=false"}},
		{"observer of a standalone server", "set standaloneEnabled=false", site{cfg: limits + "server.1=a:1:2\nserver.2=b:1:2:observer", myid: "1"}},
		{"id too large for TTL nodes", "stop at 254", site{cfg: ensemble + "server.255=a:1:2;3\nextendedTypesEnabled=true", myid: "255"}},
		{"no dynamic file", "zoo.cfg.dynamic.10000000a: no such file", site{cfg: dynamic}},
		{"empty dynamic file is not standalone", "has no server.N line", site{cfg: dynamic + "clientPort=1", dynamic: "\n"}},
		{"members in both files", "belongs in that file", site{cfg: dynamic + servers, dynamic: servers}},
		{"other key in the dynamic file", `tickTime="1" in that file is not`, site{cfg: dynamic, dynamic: servers + "tickTime=1"}},
		{"two versions", `holds version="5"`, site{cfg: dynamic, dynamic: servers + "version=5"}},
		{"unfinished reconfiguration", "zoo.cfg.dynamic.next", site{cfg: dynamic, dynamic: servers, myid: "1", files: map[string]string{"zoo.cfg.dynamic.next": servers + "version=200000001"}}},
		{"proposal without a version", "a version line", site{cfg: dynamic, dynamic: servers, myid: "1", files: map[string]string{"zoo.cfg.dynamic.next": servers}}},
		{"members that cannot be rewritten", "belongs in a config file", site{cfg: ensemble + "reconfigEnabled=true", myid: "1", overrides: map[string]string{"server.4": "zk4:1:2"}}},

		{"a loose boolean does not mean false", "want true or false", site{cfg: standalone + "sessionRequireClientSASLAuth=yes"}},
		{"security flag without its prefix", "only as -Dzookeeper.enforce.auth.enabled", site{cfg: standalone, flags: "-Denforce.auth.enabled=true"}},
		{"bind address as a flag", "only as the zoo.cfg key clientPortAddress", site{cfg: standalone, flags: "-Dzookeeper.clientPortAddress=127.0.0.1"}},
		{"misplaced secret", "superPassword in JVMFLAGS", site{cfg: standalone, flags: "-DSASLAuthenticationProvider.superPassword=hunter2"}},
		{"custom provider", `authProvider.1="com.example.Mine"`, site{cfg: standalone + "authProvider.1=com.example.Mine"}},
		{"unknown hash", `digestAlg="ROT13"`, site{cfg: standalone + "DigestAuthenticationProvider.digestAlg=ROT13"}},
		{"SASL required without its provider", "needs authProvider.1=", site{cfg: standalone + "sessionRequireClientSASLAuth=true"}},
		{"enforcing nothing", "must list at least one", site{cfg: standalone + "enforce.auth.enabled=true"}},
		{"enforcing an unknown scheme", `scheme "x509"`, site{cfg: standalone + "enforce.auth.enabled=true\nenforce.auth.schemes=x509"}},
		{"no JAAS file", "jaas.conf: no such file", site{cfg: standalone, flags: jaasFlag}},
		{"section without a file", "there is no JAAS file", site{cfg: standalone + "sasl.serverconfig=Mine"}},
		{"bad JAAS file", `"jaas.conf" in JVMFLAGS: line 3`, site{cfg: standalone, flags: jaasFlag, jaas: strings.Replace(digestJAAS, `2"`, "2", 1)}},
		{"undefined property", `the option "user_bob"`, site{cfg: standalone, flags: jaasFlag, jaas: strings.Replace(digestJAAS, password, "${hunter2}", 1)}},
		{"other login module", `login module "my.Ldap"`, site{cfg: standalone, flags: jaasFlag, jaas: "Server { my.Ldap required; };"}},
		{"Kerberos without a principal", "with useKeyTab=true, keyTab and principal", site{cfg: standalone, flags: jaasFlag, jaas: kerberos}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if _, err := tt.site.load(t); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v; want it to hold %q", err, tt.want)
			}
		})
	}
}

func TestWhatIsNotBuiltIsRefusedWhereverItIsWritten(t *testing.T) {
	for _, line := range strings.Fields(`
		oraclePath=/o multiAddress.enabled=true electionAlg=0 emulate353TTLNodes=true
		ssl.ocsp=true ssl.quorum.ocsp=true ssl.authProvider=mine ssl.context.supplier.class=my.Keys
		ssl.keyStore.type=BCFKS 
		authProvider.key=org.apache.zookeeper.server.auth.KeyAuthenticationProvider`) {
		name, value, _ := strings.Cut(line, "=")
		t.Run(name, func(t *testing.T) {
			for _, s := range []site{
				{cfg: standalone + line},
				{cfg: standalone + "zookeeper." + line},
				{cfg: standalone, flags: "-D" + line},
				{cfg: standalone, serverFlags: "-Dzookeeper." + line},
				{cfg: standalone, overrides: map[string]string{name: value}},
			} {
				if _, err := s.load(t); err == nil || !strings.Contains(err.Error(), name+"=") {
					t.Errorf("%+v: error = %v; want one that names the key", s, err)
				}
			}
			if value == "true" {
				wantEqual(t, site{cfg: standalone, overrides: map[string]string{name: "false"}}.mustLoad(t).Warnings, nil)
			}
		})
	}
}

func TestWarnings(t *testing.T) {
	tests := []struct {
		name, want string
		site       site
	}{
		{"unknown key", "unknown key pasword in zoo.cfg", site{cfg: standalone + "pasword=hunter2", flags: "-Dzookeeper.pasword=hunter2"}},
		{"unknown key stays text", `"\x1b[2J"`, site{cfg: standalone + "\x1b[2J=1"}},
		{"wrong case", "did you mean tickTime?", site{cfg: standalone + "ticktime=1"}},
		{"idle key store", "no effect without secureClientPort", site{cfg: standalone + "ssl.keyStore.location=k.jks\nssl.keyStore.password=hunter2"}},
		{"a password where a digest belongs", "can match no login", site{cfg: standalone + "DigestAuthenticationProvider.superDigest=super:hunter2"}},
		{"super password without its user", "no user_super", site{cfg: standalone + "SASLAuthenticationProvider.superPassword=hunter2"}},
		{"a line that Java ignores", "Java servers given the same file ignore it", site{cfg: standalone + "jute.maxbuffer=5"}},
		{"a flag that Java ignores", "only as the zoo.cfg key tickTime", site{cfg: standalone, flags: "-Dzookeeper.tickTime=5"}},
		{"too few snapshots", "using 3", site{cfg: standalone + "autopurge.snapRetainCount=1"}},
		{"quoted whitelist", "is not a four-letter command", site{cfg: standalone + `4lw.commands.whitelist="*"`}},
		{"path that Java reads otherwise", "Latin-1", site{cfg: standalone + "dataLogDir=données"}},
		{"comment after a path", "part of the path", site{cfg: standalone + "dataLogDir=log # fast disk"}},
		{"peerType against the line", "overruled", site{cfg: ensemble + "peerType=observer", myid: "1"}},
		{"no Server section", "SASL logins are off", site{cfg: standalone, flags: jaasFlag, jaas: strings.Replace(digestJAAS, "Server", "Client", 1)}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := tt.site.mustLoad(t).Warnings; len(got) != 1 || !strings.Contains(got[0], tt.want) {
				t.Errorf("warnings = %q; want one that holds %q", got, tt.want)
			}
		})
	}
	t.Run("a loose yes or no keeps the safe side", func(t *testing.T) {
		got := site{cfg: standalone + "skipACL=true\nforceSync=false"}.mustLoad(t)
		if got.Auth.SkipACL || got.NoSync || len(got.Warnings) != 2 {
			t.Errorf("SkipACL = %v, NoSync = %v, warnings = %q", got.Auth.SkipACL, got.NoSync, got.Warnings)
		}
	})
	t.Run("tuning keys and other programs' flags pass in silence", func(t *testing.T) {
		wantEqual(t, site{
			cfg:   standalone + "globalOutstandingLimit=10000\nelectionAlg=3\nadmin.enableServer=false",
			flags: "-Xmx1g -Dlog.dir=x -Dserver.port=1 -Dfile.encoding=UTF-8 -Dzookeeper.nio.numWorkerThreads=0 -Dzookeeper.server.principal=zk",
		}.mustLoad(t).Warnings, nil)
	})
}
