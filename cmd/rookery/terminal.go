package main

import (
	"fmt"
	"io"
	"os"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// safeOnTerminal escapes control characters from znodes and servers, which a terminal would obey.
// Pipes and files get them as they are.
func safeOnTerminal(w io.Writer) io.Writer {
	if isTerminal(w) {
		return escaper{w}
	}
	return w
}

// escaper spells out control characters. A write must end with a whole character.
type escaper struct{ io.Writer }

func (e escaper) Write(p []byte) (int, error) {
	var shown []byte
	for rest := p; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		switch {
		case r == utf8.RuneError && size == 1:
			shown = fmt.Appendf(shown, `\x%02x`, rest[0])
		case r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)):
			shown = fmt.Appendf(shown, `\u%04x`, r) // This form keeps JSON valid.
		default:
			shown = append(shown, rest[:size]...)
		}
		rest = rest[size:]
	}
	if _, err := e.Writer.Write(shown); err != nil {
		return 0, err
	}
	return len(p), nil
}
