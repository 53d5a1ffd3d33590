package server

import (
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rookery/internal/release"
	"rookery/internal/testing/memfs"
)

func TestAdminServerIsClosedButForHealthAndFigures(t *testing.T) {
	open := strings.Fields("ruok is_read_only server_stats monitor leader dirs last_snapshot observers")
	for whitelist, opened := range map[string]string{
		"srvr":       "",
		"dump, crst": "dump connection_stat_reset",
		"conf":       "configuration voting_view zabstate",
		"stat,sysp":  "stats system_properties",
	} {
		t.Run(whitelist, func(t *testing.T) {
			f := startWith(t, withHTTP(settings{"4lw.commands.whitelist": whitelist}))
			index := f.wantHTTP(http.StatusOK, "/commands", "", nil).body
			for _, link := range regexp.MustCompile(`href="(/commands/(\w+))"`).FindAllStringSubmatch(index, -1) {
				path, name := link[1], link[2]
				if slices.Contains(open, name) || slices.Contains(strings.Fields(opened), name) {
					f.wantHTTP(http.StatusOK, path, "", nil)
					continue
				}
				f.wantHTTP(http.StatusUnauthorized, path, "", nil)
				f.wantHTTP(http.StatusForbidden, path, "ip", nil)
				f.wantHTTP(http.StatusForbidden, path, "digest super:wrong", nil)
				if name != "restore" {
					f.wantHTTP(http.StatusOK, path, superLogin, nil)
				}
			}
			wantMatch(t, "a short name", f.wantHTTP(http.StatusUnauthorized, "/commands/cons", "", nil).body, `(?s).*add cons to 4lw.commands.whitelist.*`)
		})
	}
}

func TestNoWhitelistOpensBackupsOrProfiles(t *testing.T) {
	f := startWith(t, withHTTP(settings{"4lw.commands.whitelist": "*,snap,rest", "rookery.pprof": "true"}))
	for _, path := range []string{"/commands/snap", "/debug/pprof/", "/debug/pprof/heap", "/debug/pprof/profile"} {
		f.wantHTTP(http.StatusUnauthorized, path, "", nil)
	}
	f.wantHTTP(http.StatusUnauthorized, "/commands/rest", "", []byte("x"))
}

func TestARefusedCommandChangesNothing(t *testing.T) {
	f := startWith(t, withHTTP(settings{"4lw.commands.whitelist": "gtmk"}))
	f.wantHTTP(http.StatusUnauthorized, "/commands/stmk?traceMask=1", "", nil)
	wantMatch(t, "the mask", f.ask("gtmk"), "306")
}

func TestHTTPPortsKeepOffIPv6(t *testing.T) {
	c := readSettings(t, withHTTP(settings{"admin.serverAddress": "0.0.0.0", "metricsProvider.httpHost": "0.0.0.0", "java.net.preferIPv4Stack": "true"}))
	f := startOn(t, memfs.New(), c)
	for _, address := range []string{f.http.admin.Addr(), f.http.metrics.Addr()} {
		if host, _, _ := net.SplitHostPort(address); host != "0.0.0.0" {
			t.Errorf("listening on %s", address)
		}
	}
}

func TestARunningServerShowsRookerysVersion(t *testing.T) {
	f := startWith(t, withHTTP(nil))
	scrape, err := request(t, nil, "http://"+f.http.metrics.Addr()+"/metrics", "", nil)
	if err != nil {
		t.Fatal(err)
	}
	for want, answer := range map[string]string{
		"Zookeeper version: 3.9.5-rookery-V, built on": f.ask("srvr"),
		"zk_version\t3.9.5-rookery-V,":                 f.ask("mntr"),
		"\nrookery.version=V\n":                        f.ask("envi"),
		"\nrookery_build_info{version=\"V\"} 1\n":      scrape.body,
	} {
		want = strings.Replace(want, "V", release.Version(), 1)
		if !strings.Contains(answer, want) {
			t.Errorf("no %q in:\n%s", want, answer)
		}
	}
}
