package auth

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// LoginModule is one entry of a section of a JAAS file.
type LoginModule struct {
	Class string
	// Options hold their values as written: ${property} is not expanded.
	Options map[string]string
}

// ParseJAAS reads a JAAS login configuration and returns its sections by name.
// An error gives the line but quotes nothing, since any word may be a password.
func ParseJAAS(text string) (map[string][]LoginModule, error) {
	p := jaasParser{text: text}
	sections := map[string][]LoginModule{}
	for p.skipSpace(); p.err == nil && p.offset < len(text); p.skipSpace() {
		name := p.word("a section name")
		if _, repeated := sections[name]; repeated {
			p.fail("a section name that has not been used before")
		}
		p.expect("{")
		var modules []LoginModule
		for p.err == nil && !p.accept("}") {
			modules = append(modules, p.module())
		}
		p.expect(";")
		sections[name] = modules
	}
	if p.err != nil {
		return nil, p.err
	}
	return sections, nil
}

var (
	jaasSpace  = regexp.MustCompile(`^(?:[\s\x{a0}]+|//[^\r\n]*|/\*(?s:.*?)\*/)*`)
	jaasWord   = regexp.MustCompile(`^[\pL\pN$_*.-]+`)
	jaasQuoted = regexp.MustCompile(`^"((?:[^"\\\r\n]|\\.)*)"`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
	jaasFlags  = []string{"required", "requisite", "sufficient", "optional"}
)

// jaasParser keeps its first error, which ends every loop.
type jaasParser struct {
	text   string
	offset int
	err    error
}

func (p *jaasParser) module() LoginModule {
	const flags = "required, requisite, sufficient or optional"
	module := LoginModule{Class: p.word(`a login module or "}"`), Options: map[string]string{}}
	if !slices.Contains(jaasFlags, strings.ToLower(p.word(flags))) {
		p.fail(flags)
	}
	for p.err == nil && !p.accept(";") {
		name := p.word(`an option or ";"`)
		p.expect("=")
		module.Options[name] = p.word("a value in double quotes")
	}
	return module
}

func (p *jaasParser) skipSpace() {
	p.offset += len(jaasSpace.FindString(p.text[p.offset:]))
}

func (p *jaasParser) accept(mark string) bool {
	p.skipSpace()
	found := strings.HasPrefix(p.text[p.offset:], mark)
	if found {
		p.offset += len(mark)
	}
	return found
}

func (p *jaasParser) expect(mark string) {
	if !p.accept(mark) {
		p.fail(strconv.Quote(mark))
	}
}

// word reads a bare word or a quoted string.
func (p *jaasParser) word(expected string) string {
	p.skipSpace()
	if match := jaasQuoted.FindStringSubmatch(p.text[p.offset:]); match != nil {
		p.offset += len(match[0])
		return jaasEscape.ReplaceAllStringFunc(match[1], unescapeJAAS)
	}
	word := jaasWord.FindString(p.text[p.offset:])
	if word == "" {
		p.fail(expected)
	}
	p.offset += len(word)
	return word
}

func unescapeJAAS(escape string) string {
	body := escape[1:]
	if code, err := strconv.ParseUint(body, 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", body); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return body
}

func (p *jaasParser) fail(expected string) {
	if strings.HasPrefix(p.text[p.offset:], "#") {
		expected += "; a comment starts with //"
	}
	if p.err == nil {
		p.err = fmt.Errorf("line %d: expected %s", 1+strings.Count(p.text[:p.offset], "\n"), expected)
	}
}
