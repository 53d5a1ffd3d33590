// Package jsonlog writes log records as lines of JSON.
package jsonlog

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// NewHandler is slog's JSON handler with two changes. Values read as they do in the text log, so that a zxid or a
// session id is in hex, and is not a number too large for a JSON reader. And no character can act on a terminal.
func NewHandler(out io.Writer) slog.Handler {
	return slog.NewJSONHandler(printable{out}, &slog.HandlerOptions{ReplaceAttr: asInText})
}

func asInText(_ []string, attribute slog.Attr) slog.Attr {
	if kind := attribute.Value.Kind(); kind == slog.KindAny || kind == slog.KindDuration {
		return slog.String(attribute.Key, fmt.Sprintf("%+v", attribute.Value.Any()))
	}
	return attribute
}

// printable escapes the unprintable characters that JSON allows in a string. Each Write is a whole line.
type printable struct{ out io.Writer }

func needsEscape(c rune) bool { return c != '\n' && !strconv.IsPrint(c) }

func (p printable) Write(line []byte) (int, error) {
	var escaped []byte
	rest := line
	for odd := bytes.IndexFunc(rest, needsEscape); odd >= 0; odd = bytes.IndexFunc(rest, needsEscape) {
		c, size := utf8.DecodeRune(rest[odd:])
		escaped, rest = append(escaped, rest[:odd]...), rest[odd+size:]
		for _, unit := range utf16.AppendRune(nil, c) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	if escaped != nil {
		rest = append(escaped, rest...)
	}
	if _, err := p.out.Write(rest); err != nil {
		return 0, err
	}
	return len(line), nil
}
