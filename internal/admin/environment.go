package admin

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"unicode"
)

// environment answers envi. kazoo takes the server's version from it.
func environment() string {
	var b strings.Builder
	b.WriteString("Environment:\n")
	for _, entry := range [][2]string{
		{"zookeeper.version", version},
		{"host.name", orUnknown(os.Hostname())},
		{"go.version", runtime.Version()},
		{"os.name", strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:]},
		{"os.arch", runtime.GOARCH},
		{"user.home", orUnknown(os.UserHomeDir())},
		{"user.dir", orUnknown(os.Getwd())},
	} {
		fmt.Fprintf(&b, "%s=%s\n", entry[0], oneLine(entry[1]))
	}
	return b.String()
}

func orUnknown(value string, err error) string {
	if err != nil {
		return "<NA>"
	}
	return value
}

// oneLine keeps a value from forging another line or steering a terminal.
func oneLine(value string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, value)
}
