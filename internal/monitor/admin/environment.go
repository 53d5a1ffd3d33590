package admin

import (
	"os"
	"runtime"
	"strings"
	"unicode"

	"rookery/internal/release"
)

// environment answers envi. kazoo takes the server's version from it.
func environment() []entry {
	return []entry{
		{key: "zookeeper.version", value: version},
		{key: "rookery.version", value: release.Version()},
		{key: "host.name", value: orUnknown(os.Hostname())},
		{key: "go.version", value: runtime.Version()},
		{key: "os.name", value: strings.ToUpper(runtime.GOOS[:1]) + runtime.GOOS[1:]},
		{key: "os.arch", value: runtime.GOARCH},
		{key: "user.home", value: orUnknown(os.UserHomeDir())},
		{key: "user.dir", value: orUnknown(os.Getwd())},
	}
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
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, value)
}
