package layout

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheRunbookHasEveryAlert(t *testing.T) {
	names := func(file, pattern string) (found []string) {
		text, err := os.ReadFile("../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		return found
	}
	alerts, sections := names("deploy/monitoring/alerts.yml", `- alert: (\w+)`), names("docs/runbook.md", `### (Rookery\w+)`)
	if len(alerts) == 0 || !slices.Equal(alerts, sections) {
		t.Errorf("the alerts are %v, and the runbook has %v", alerts, sections)
	}
}
