// Package input removes the differences in spelling and encoding that carry no meaning from what users type and save.
package input

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

// Keyword returns a word or number without the differences that carry no meaning: case, width and spaces around it.
func Keyword(text string) string { return strings.ToLower(strings.TrimSpace(norm.NFKC.String(text))) }

// ToUTF8 removes a byte order mark, and converts the UTF-16 that one announces.
func ToUTF8(text []byte) []byte {
	converted, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text) // Bad bytes become U+FFFD, and no error.
	return converted
}
