package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const requireSASLFlag = "-Dzookeeper.sessionRequireClientSASLAuth=true"

// wantRefusal checks that s is refused with want in the error, or with an empty want that it starts.
func (s site) wantRefusal(t *testing.T, want string) {
	t.Helper()
	if _, err := s.load(t); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
		t.Errorf("error = %v; want %q", err, want)
	}
}

func TestALockThatDoesNotHoldStopsTheStart(t *testing.T) {
	secured := securedSites(t)
	const withTLS = stores + "secureClientPort=1 "
	for lines, want := range map[string]string{
		"requireClientAuthScheme=sasl":                                                                "no client could log in",
		"requireClientAuthScheme=digest":                                                              "want one of",
		withSASL + "requireClientAuthScheme=sasl sessionRequireClientSASLAuth=false":                  "do not require SASL",
		withSASL + "requireClientAuthScheme=sasl enforce.auth.enabled=true enforce.auth.schemes=ip":   "do not require SASL",
		withSASL + "requireClientAuthScheme=sasl sessionRequireClientSASLAuth=true":                   "",
		withSASL + "requireClientAuthScheme=SASL enforce.auth.enabled=true enforce.auth.schemes=sasl": "",
		"requireClientAuthScheme=none":                                                                "",
		"enforce.auth.schemes=digest":                                                                 "set enforce.auth.enabled",
		"enforce.auth.schemes=digest enforce.auth.enabled=false":                                      "",
		"sessionRequireClientSaslAuth=true":                                                           "write sessionRequireClientSASLAuth",
		"sslquorum=true sslQuorum=false":                                                              "",
		stores + "admin.needClientAuth=true admin.portUnification=true":                               "set admin.forceHttps=true",
		"IPAuthenticationProvider.usexforwardedfor=true":                                              "X-Forwarded-For",
		"serverCnxnFactory=com.example.OnlyTLS":                                                       "a Java class",
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory":                        "",
		"java.security.manager=":                                                                      "security manager",
		withTLS + "jdk.tls.server.protocols=TLSv1.3":                                                  "ssl.enabledProtocols",
		"jdk.tls.server.protocols=TLSv1.3":                                                            "",
		withTLS + "java.security.properties=tls":                                                      `jdk.tls.disabledAlgorithms="TLSv1.2" in tls`,
		withTLS + "java.security.properties=file:cache":                                               "",
		"java.security.properties=login":                                                              "name the JAAS file",
	} {
		t.Run(lines, func(t *testing.T) {
			s := secured(lines)
			s.files["tls"], s.files["cache"], s.files["login"] = "jdk.tls.disabledAlgorithms=TLSv1.2", "networkaddress.cache.ttl=5", "login.config.url.1=file:/j"
			s.wantRefusal(t, want)
		})
	}
}

func TestFlagsCountWhereverJavaWouldGetThem(t *testing.T) {
	variables := strings.Fields("JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS JAVA_OPTS KAFKA_OPTS SERVER_JVMFLAGS JVMFLAGS _JAVA_OPTIONS")
	env := map[string]string{}
	for _, variable := range variables {
		got := site{cfg: standalone + withSASL, jaas: digestJAAS, env: map[string]string{variable: jaasFlag + " " + requireSASLFlag + " -Djava.net.preferIPv4Stack=true"}}.mustLoad(t)
		if !slices.Equal(got.Auth.RequiredSchemes, []string{"sasl"}) || len(got.Auth.SASLUsers) != 1 || got.Network() != "tcp4" {
			t.Errorf("%s: required %q, on %s", variable, got.Auth.RequiredSchemes, got.Network())
		}
		env[variable] = "-Dzookeeper.letAnySaslUserDoX=" + variable
		wantEqual(t, site{cfg: standalone, env: env}.mustLoad(t).Auth.AnySASLUserID, variable)
	}
	quoted := site{cfg: standalone, env: map[string]string{"JAVA_TOOL_OPTIONS": `'-Dzookeeper.superUser=a b' -Dzookeeper.letAnySaslUserDoX="c 'd"`}}.mustLoad(t)
	wantEqual(t, append(quoted.Auth.SuperUsers, quoted.Auth.AnySASLUserID), []string{"a b", "c 'd"})
	site{cfg: standalone, flags: "-XX:VMOptionsFile=opts"}.wantRefusal(t, `argument file "opts"`)
}

func TestTheVariableThatForbidsCreatingFolders(t *testing.T) {
	s := site{cfg: standalone + "datadir.autocreate=true", env: map[string]string{"ZOO_DATADIR_AUTOCREATE_DISABLE": "false"}}
	s.wantRefusal(t, "in ZOO_DATADIR_AUTOCREATE_DISABLE: data/version-2: no such file")
	s.files = map[string]string{"data/version-2/x": "x"}
	s.wantRefusal(t, "")
}

func TestAFlagInAStartScriptMustBeInForce(t *testing.T) {
	const quota, notInForce = "-Dzookeeper.enforceQuota=true", `enforceQuota="true" in `
	tests := []struct{ name, script, cfg, flags, want string }{
		{name: "a required login", script: `export SERVER_JVMFLAGS="` + jaasFlag + " " + requireSASLFlag + `"`, want: "sessionRequireClientSASLAuth"},
		{name: "also exported", script: `SERVER_JVMFLAGS="` + quota + `"`, flags: quota},
		{name: "exported with another value", script: "JVMFLAGS=" + quota, flags: "-Dzookeeper.enforceQuota=false", want: notInForce},
		{name: "overruled by zoo.cfg, as in Java", script: "JVMFLAGS=" + quota, cfg: "enforceQuota=false"},
		{name: "a default", script: "JVMFLAGS=-Dzookeeper.skipACL=no"},
		{name: "no security flag", script: "JAVA_OPTS=-Djute.maxbuffer=4000000", want: "jute.maxbuffer"},
		{name: "IPv4", script: "JAVA_OPTS='-Djava.net.preferIPv4Stack=true'", want: "preferIPv4Stack"},
		{name: "a secret stays hidden", script: "JVMFLAGS=-Dzookeeper.ssl.keyStore.password=hunter2", want: "ssl.keyStore.password in"},
		{name: "a computed value", script: `JVMFLAGS="-Djute.maxbuffer=${SIZE}"`, want: "jute.maxbuffer"},
		{name: "a computed value that is set", script: `JVMFLAGS="-Djute.maxbuffer=${SIZE}"`, flags: "-Djute.maxbuffer=5"},
		{name: "one of two branches", script: "if x; then A=-Djute.maxbuffer=4; else A=-Djute.maxbuffer=5; fi", flags: "-Djute.maxbuffer=5"},
		{name: "a fallback value", script: `JVMFLAGS="${JVMFLAGS:-` + quota + `}"`, flags: quota},
		{name: "saved on Windows", script: "\ufeffJVMFLAGS=\"-Xmx1g \\\r\n  " + quota + "\"\r\n", want: notInForce},
		{name: "comments", script: "# don't: " + quota + "\nA=1 # " + quota},
		{name: "a # that starts no comment", script: `JVMFLAGS="-Da=b #c ` + quota + `"`, want: notInForce},
		{name: "the shell's flags", script: "export CLIENT_JVMFLAGS=\"$CLIENT_JVMFLAGS\n" + jaasFlag + `"`},
		{name: "the shell's flags, given to the server", script: "CLIENT_JVMFLAGS=" + quota + "\nJVMFLAGS=$CLIENT_JVMFLAGS", want: notInForce},
		{name: "flags without effect", script: `JVMFLAGS="-Xmx1g -XX:-DisableExplicitGC -Dzookeeper.log.dir=$D -Dzookeeper.ssl.ocsp=false -Dzookeeper.tickTime=1 -Dlog4j2.x=y"`},
		{name: "a refused flag", script: "JVMFLAGS=-Dzookeeper.ssl.ocsp=true", want: "revoked"},
		{name: "a flag without the prefix", script: "JVMFLAGS=-DrequireClientAuthScheme=sasl", want: "requireClientAuthScheme"},
		{name: "the variable for folders", script: "export ZOO_DATADIR_AUTOCREATE_DISABLE=1", want: "ZOO_DATADIR_AUTOCREATE_DISABLE"},
		{name: "an included script", script: `[ -f x ] && . "$(dirname "$0")/more"`, want: notInForce},
		{name: "a script in a folder", script: `source ${ZOOCFGDIR}/conf.d/more`, want: notInForce},
		{name: "a file of flags", script: `JVMFLAGS="$(cat $ZOOCFGDIR/more) -Xmx1g"`, want: notInForce},
		{name: "an argument file", script: `JVMFLAGS="-Xmx1g @more"`, want: notInForce},
		{name: "a script that includes itself", script: "source java.env; . environment; . zookeeper-env.sh"},
	}
	for _, tt := range tests {
		for _, file := range []string{"java.env", "zookeeper-env.sh", "environment"} {
			t.Run(tt.name+" in "+file, func(t *testing.T) {
				site{cfg: standalone + tt.cfg, flags: tt.flags, files: map[string]string{file: tt.script, "more": quota, "conf.d/more": quota}}.wantRefusal(t, tt.want)
			})
		}
	}
	unknown := site{cfg: standalone, files: map[string]string{"java.env": `. "$SECRETS"`}}.mustLoad(t).Warnings
	if len(unknown) != 1 || !strings.Contains(unknown[0], "only a shell can find") {
		t.Errorf("warnings = %q", unknown)
	}
	site{cfg: standalone, env: map[string]string{"ZOOCFGDIR": "conf"}, files: map[string]string{"conf/java.env": quota}}.wantRefusal(t, notInForce)
}

func TestDebiansDefaultsFileIsSearched(t *testing.T) {
	site{cfg: standalone, files: map[string]string{
		"etc/zookeeper/conf/zoo.cfg": standalone, "etc/default/zookeeper": `JAVA_OPTS="` + requireSASLFlag + `"`,
	}}.mustLoad(t)
	_, err := Read("etc/zookeeper/conf/zoo.cfg", nil, os.Getenv)
	if err == nil || !strings.Contains(err.Error(), filepath.FromSlash("etc/default/zookeeper is not in force")) {
		t.Errorf("error = %v", err)
	}
}
