package workloads

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"rookery/loadgen/internal/input"
)

var (
	// decoration matches the lines that come along when a file is copied from a page: code fences and // comments.
	decoration  = regexp.MustCompile("(?m)^[ \t]*(```|//)[^\r\n]*")
	indentation = regexp.MustCompile(`(?m)^ +\b`)
	// surrogatePair matches an escape that JSON has and YAML lacks.
	surrogatePair = regexp.MustCompile(`(?i)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}`)
)

// plainYAML rewrites what the YAML parser refuses though its meaning is clear. Every line keeps its number.
func plainYAML(file []byte) string {
	text := strings.ReplaceAll(string(input.ToUTF8(file)), "\u00a0", " ")
	text = decoration.ReplaceAllString(text, "")
	// A tab is as wide as the file's first indentation, which is one level.
	text = strings.ReplaceAll(text, "\t", cmp.Or(indentation.FindString(text), " "))
	return surrogatePair.ReplaceAllStringFunc(text, func(pair string) string {
		_ = json.Unmarshal([]byte(`"`+pair+`"`), &pair) // If it fails, the parser reports the escape.
		return pair
	})
}
