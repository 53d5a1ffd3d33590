package auth

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// NameMapping decides the sasl id of a name such as NAME/HOST@REALM. The zero
// value changes no name.
type NameMapping struct {
	Rules        []NameRule
	DefaultRealm string
	// RemoveHost and RemoveRealm apply only to a name that a rule has shortened.
	RemoveHost, RemoveRealm bool
}

// NameRule is one rule of security.auth_to_local.
type NameRule struct {
	// parts is how many the name must have before its realm, or 0 for DEFAULT.
	parts       int
	format      string
	match, from *regexp.Regexp
	to          string
	everywhere  bool
}

type principal struct{ name, host, realm string }

var principalForm = regexp.MustCompile(`^([^/@]*)(?:/([^/@]+))?@([^/@]+)$`)

func parsePrincipal(text string) (principal, bool) {
	parts := principalForm.FindStringSubmatch(text)
	if parts == nil {
		return principal{}, false
	}
	return principal{parts[1], parts[2], parts[3]}, true
}

// Map returns the sasl id for name. If no rule gives it a simple short form, the id is the whole
// name. Java differs here: it takes whichever name the client asks for.
func (m NameMapping) Map(name string) string {
	p, ok := parsePrincipal(name)
	if !ok {
		return name
	}
	for _, rule := range m.Rules {
		id, applies := rule.apply(p, m.DefaultRealm)
		if !applies {
			continue
		}
		if strings.ContainsAny(id, "/@") {
			break
		}
		if p.host != "" && !m.RemoveHost {
			id += "/" + p.host
		}
		if !m.RemoveRealm {
			id += "@" + p.realm
		}
		return id
	}
	return name
}

var (
	ruleForm      = regexp.MustCompile(`^(?:DEFAULT|RULE:\[([1-9]):([^\]]*)\](\([^)]*\))?(s/([^/]*)/([^/]*)/(g?))?)\s*`)
	partReference = regexp.MustCompile(`\$\d*`)
	// replacementMark is what Java's replacement text treats specially.
	replacementMark = regexp.MustCompile(`\\.|\$\d`)
)

func (r NameRule) apply(p principal, defaultRealm string) (short string, applies bool) {
	parts := []string{p.realm, p.name}
	if p.host != "" {
		parts = append(parts, p.host)
	}
	if r.parts == 0 || r.parts != len(parts)-1 {
		return p.name, r.parts == 0 && p.realm == defaultRealm
	}
	short = partReference.ReplaceAllStringFunc(r.format, func(reference string) string { return parts[reference[1]-'0'] })
	switch {
	case r.match != nil && !r.match.MatchString(short):
		return "", false
	case r.from == nil:
		return short, true
	case r.everywhere:
		return r.from.ReplaceAllString(short, r.to), true
	}
	if at := r.from.FindStringSubmatchIndex(short); at != nil {
		short = string(r.from.ExpandString([]byte(short[:at[0]]), r.to, short, at)) + short[at[1]:]
	}
	return short, true
}

// ParseNameRules reads a list of DEFAULT and RULE:[PARTS:FORMAT](MATCH)s/FROM/TO/g.
func ParseNameRules(text string) ([]NameRule, error) {
	var rules []NameRule
	for text = strings.TrimSpace(text); text != ""; {
		fields := ruleForm.FindStringSubmatch(text)
		if fields == nil {
			return nil, fmt.Errorf("at %.40q: want DEFAULT or RULE:[PARTS:FORMAT](MATCH)s/FROM/TO/", text)
		}
		rule, err := newNameRule(fields)
		if err != nil {
			return nil, fmt.Errorf("rule %d: %q", len(rules)+1, err.Error())
		}
		rules, text = append(rules, rule), text[len(fields[0]):]
	}
	return rules, nil
}

func newNameRule(fields []string) (rule NameRule, err error) {
	parts, format, match, substitution, from, to, global := fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], fields[7]
	if parts == "" {
		return rule, nil
	}
	rule = NameRule{parts: int(parts[0] - '0'), format: format, everywhere: global != ""}
	for _, reference := range partReference.FindAllString(format, -1) {
		if n, err := strconv.Atoi(reference[1:]); err != nil || n > rule.parts || len(reference) != 2 {
			return rule, fmt.Errorf("%s is not one of $0 to $%d", reference, rule.parts)
		}
	}
	if match != "" {
		rule.match, err = regexp.Compile("^" + match + "$")
		if err != nil {
			return rule, err
		}
	}
	if substitution == "" {
		return rule, nil
	}
	rule.to = replacementMark.ReplaceAllStringFunc(to, func(mark string) string {
		if mark[0] == '$' {
			return "${" + mark[1:] + "}"
		}
		return strings.ReplaceAll(mark[1:], "$", "$$")
	})
	rule.from, err = regexp.Compile(from)
	return rule, err
}
