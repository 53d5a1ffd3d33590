//go:build linux && interop

package differential

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"rookery/test/internal/cluster"
)

// transcript is what one ensemble was seen to do. It stands in for lockstep where
// requests name ports, which two ensembles cannot share.
type transcript struct {
	entries []string
	// ports maps each to its order of first use.
	ports map[string]string
	zxids []string
}

// compareTranscripts runs observe on each kind.
func compareTranscripts(t *testing.T, observe func(*testing.T, cluster.Kind, *transcript)) {
	record := func(kind cluster.Kind) []string {
		seen := &transcript{ports: map[string]string{}}
		if !t.Run(string(kind), func(t *testing.T) { observe(t, kind, seen) }) {
			t.FailNow()
		}
		return seen.entries
	}
	want, got := record(cluster.Java), record(cluster.Rookery)
	if len(got) != len(want) || len(want) == 0 {
		t.Errorf("Rookery's transcript has %d entries, and Java's %d", len(got), len(want))
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("Rookery: %s\nJava: %s", got[i], want[i])
		}
	}
}

var (
	portPattern = regexp.MustCompile(`[:=]\d{5}\b`)
	// zxidPattern finds the zxids, which are numbered as they appear. Either side may repeat an election, and Rookery logs resumes.
	zxidPattern = regexp.MustCompile(`\b(?:0x)?[0-9a-f]{1,2}0000[0-9a-f]{4}\b`)
)

// namePorts must see each port before an entry does.
func (s *transcript) namePorts(servers ...*cluster.Server) {
	for _, server := range servers {
		for _, port := range portPattern.FindAllString(server.As("participant"), -1) {
			if s.ports[port[1:]] == "" {
				s.ports[port[1:]] = fmt.Sprint("PORT", len(s.ports)+1)
			}
		}
	}
}

func (s *transcript) add(format string, args ...any) {
	entry := portPattern.ReplaceAllStringFunc(fmt.Sprintf(format, args...), func(port string) string {
		if name, known := s.ports[port[1:]]; known {
			return port[:1] + name
		}
		return port
	})
	s.entries = append(s.entries, zxidPattern.ReplaceAllStringFunc(entry, func(zxid string) string {
		zxid = strings.TrimPrefix(zxid, "0x")
		if !slices.Contains(s.zxids, zxid) {
			s.zxids = append(s.zxids, zxid)
		}
		return fmt.Sprint("ZXID", slices.Index(s.zxids, zxid))
	}))
}

// addConfigFiles records zoo.cfg and all that the server has written beside it.
func (s *transcript) addConfigFiles(when string, server *cluster.Server) {
	var text strings.Builder
	for _, file := range server.ConfigFiles() {
		lines := slices.Collect(strings.Lines(strings.ReplaceAll(file.Text, filepath.Dir(server.DataDir), "DIR")))
		if file.Name == "zoo.cfg" {
			slices.Sort(lines) // Java rewrites it in hash order.
		}
		fmt.Fprintf(&text, "--- %s\n%s", file.Name, strings.Join(lines, ""))
	}
	s.add("%s: server %d has the files\n%s", when, server.ID, text.String())
}
