// Package console is the page at the AdminServer's root, and the little history that it shows.
//
// The page loads nothing else and changes nothing. Its script builds every element itself and gives
// it users' text only as text, and its policy makes the browser refuse any other way.
package console

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// ServePage puts the page together for each visit, so that a server that has none keeps no copy.
func ServePage(w http.ResponseWriter, _ *http.Request) {
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", fmt.Sprintf("default-src 'none'; script-src %s; style-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'", hashOf(script), hashOf(style)))
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	inline := strings.NewReplacer("<style></style>", "<style>"+style+"</style>", "<script></script>", "<script>"+script+"</script>")
	_, _ = io.WriteString(w, inline.Replace(markup)) // Nobody is left to tell of a failure.
}

// hashOf hashes what the browser will see, which has no CR even if a checkout has added some.
func hashOf(inline string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(inline, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
