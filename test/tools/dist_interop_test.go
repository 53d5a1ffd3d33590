//go:build linux && interop

package tools

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"rookery/test/internal/cluster"
)

// quickGo saves the minutes of a build with a profile. The binary that dist.sh runs is the tests' own, and the one that it packs is empty.
const quickGo = `#!/bin/sh
[ "$1" = build ] || exec go "$@"
while [ "$1" != -o ]; do shift; done
case $2 in
*/) mkdir "$2" && touch "$2/rookery" ;;
*) cp "$BUILT" "$2" ;;
esac
`

func TestPackagesHoldWhatTheirDocsLinkToAndEveryLicence(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "go"), []byte(quickGo), 0o700))
	cmd := exec.Command("sh", "-ec", `../../deploy/dist.sh linux/`+runtime.GOARCH+`; cd "$DIST"
		dpkg-deb -x rookery_*.deb deb; mkdir archive; tar -C archive --strip-components=1 -xf rookery-*.tar.gz`)
	cmd.Env = append(os.Environ(), "DIST="+dir, "GO="+filepath.Join(dir, "go"), "BUILT="+cluster.Binary(t))
	capture(t, cmd, "").want(t, 0)
	binary, err := buildinfo.ReadFile(cluster.Binary(t))
	must(t, err)

	for pages, notices := range map[string]string{"deb/usr/share/doc/rookery": "deb/usr/share/doc/rookery/copyright", "archive/docs": "archive/NOTICES"} {
		wantLinksToLead(t, filepath.Join(dir, pages))
		text, err := os.ReadFile(filepath.Join(dir, notices))
		must(t, err)
		wanted := []string{"==== Go go1.", "netpoll v0.7.2: NOTICE", "Apache License"}
		for _, module := range binary.Deps {
			wanted = append(wanted, "==== "+module.Path+" "+module.Version)
		}
		for _, want := range wanted {
			if !strings.Contains(string(text), want) {
				t.Errorf("%s lacks %q", notices, want)
			}
		}
	}
}

func wantLinksToLead(t *testing.T, dir string) {
	pages, err := filepath.Glob(filepath.Join(dir, "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages in %s: %v", dir, err)
	}
	link := regexp.MustCompile(`\]\(([\w./-]+\.\w+)[#)]`)
	for _, page := range pages {
		text, err := os.ReadFile(page)
		must(t, err)
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			if _, err := os.Stat(filepath.Join(dir, match[1])); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			}
		}
	}
}
