package config

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestManualMatchesKeyTable reads the keys from the first column of each table,
// and from the list that ends the page.
func TestManualMatchesKeyTable(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	type row struct{ heading, fallback string }
	code := regexp.MustCompile("`([^`]+)`")
	documented := map[string]row{}
	for _, section := range strings.Split(string(page), "\n## ")[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		for line := range strings.Lines(body) {
			cells := strings.Split(line, "|")
			if heading == "Accepted without effect" {
				cells = []string{"", line, ""}
			} else if !strings.HasPrefix(line, "| `") {
				continue
			}
			for _, name := range code.FindAllStringSubmatch(cells[1], -1) {
				documented[name[1]] = row{heading, strings.TrimSpace(cells[2])}
			}
		}
	}

	check := func(group []key, fits func(key, row) bool) {
		for _, k := range group {
			// A key of peers is described by its twin for clients, unless their defaults differ.
			twin := findKey(strings.Replace(k.name, peerTLSPrefix, clientTLSPrefix, 1))
			if twin != nil && twin.name != k.name && twin.fallback == k.fallback {
				continue
			}
			if r, found := documented[k.name]; !found || !fits(k, r) {
				t.Errorf("%s (default %q) is missing or misdescribed: %+v", k.name, k.fallback, r)
			}
			delete(documented, k.name)
		}
	}
	const refusedHeading = "Refused"
	isIdle := func(r row) bool { return strings.HasPrefix(r.heading, "Accepted") }
	check(honouredKeys(), func(k key, r row) bool {
		return r.heading != refusedHeading && !isIdle(r) && (k.fallback == "" || r.fallback == "`"+k.fallback+"`")
	})
	check(refusedKeys(), func(_ key, r row) bool { return r.heading == refusedHeading })
	check(idleKeys(), func(_ key, r row) bool { return isIdle(r) })
	for name := range documented {
		t.Errorf("%s is documented but is not a key", name)
	}
}
