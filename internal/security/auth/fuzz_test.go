package auth

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

var (
	quoteJAAS = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace
	// jaasError has no room for a word from the file.
	jaasError = regexp.MustCompile(`^line \d+: expected [a-z ,;/"{}=]+$`)
)

func FuzzJAAS(f *testing.F) {
	f.Add(`/* c */ Server { // users` + "\n" + `a.B REQUIRED user_bob = "p\"w\\\101" debug=true; c.D optional; }; Empty {};`)
	f.Add("S { m required u=\"a;\n};")
	f.Fuzz(func(t *testing.T, text string) {
		sections, err := ParseJAAS(text)
		if err != nil {
			if !jaasError.MatchString(err.Error()) {
				t.Errorf("the error may quote the file: %q", err)
			}
			return
		}
		var written strings.Builder
		for name, modules := range sections {
			fmt.Fprintf(&written, `"%s" {`, quoteJAAS(name))
			for _, module := range modules {
				fmt.Fprintf(&written, `"%s" required`, quoteJAAS(module.Class))
				for option, value := range module.Options {
					fmt.Fprintf(&written, ` "%s"="%s"`, quoteJAAS(option), quoteJAAS(value))
				}
				written.WriteString(";")
			}
			written.WriteString("};")
		}
		if again, err := ParseJAAS(written.String()); utf8.ValidString(text) && (err != nil || !reflect.DeepEqual(again, sections)) {
			t.Errorf("%q reads back as %q, %v", sections, again, err)
		}
	})
}

// FuzzLogins covers the other text that a client or an operator gives this package.
func FuzzLogins(f *testing.F) {
	f.Add(`username="bob",realm="zk-sasl-md5",nonce="n",cnonce="c",digest-uri="zookeeper/zk-sasl-md5",response=00`, "bob")
	f.Add(`RULE:[2:$1@$0](.*@R)s/(.)@.*/$1\$/g DEFAULT`, "a/b@R")
	f.Add("0\x0c1\x0a0\x08\x06\x03U\x04\x03\x0c\x01a", "")
	f.Fuzz(func(t *testing.T, text, name string) {
		acceptor := &digestAcceptor{service: clientService, passwords: map[string]string{"bob": "pw"}, nonce: "n"}
		if _, done, err := acceptor.Step([]byte(text)); done || err == nil {
			t.Error("a login worked without the password")
		}
		if rules, err := ParseNameRules(text); err == nil {
			if id := (NameMapping{rules, "R", true, true}).Map(name); id != name && strings.ContainsAny(id, "/@") {
				t.Errorf("%q is shortened to %q", name, id)
			}
		}
		if spelt, err := subjectName([]byte(text)); err == nil && strings.Contains(spelt, "\x00") {
			t.Errorf("the subject %q holds a NUL", spelt)
		}
	})
}
