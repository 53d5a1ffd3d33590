package auth

import (
	"strings"
	"testing"
)

func TestNameMapping(t *testing.T) {
	const foreign = `RULE:[1:$1@$0](.*@AD\.TEST)s/@.*// RULE:[2:$1;$2](^.*;admin$)s/(.)(.*);admin/$2\$$1x/ RULE:[2:$1.$0]s/[A.]/_/g DEFAULT`
	tests := []struct {
		name, rules, in, want string
		keepHost, keepRealm   bool
	}{
		{name: "both parts go", rules: "DEFAULT", in: "hbase/h1@HOME", want: "hbase"},
		{name: "host stays", rules: "DEFAULT", in: "hbase/h1@HOME", want: "hbase/h1", keepHost: true},
		{name: "realm stays", rules: "DEFAULT", in: "hbase/h1@HOME", want: "hbase@HOME", keepRealm: true},
		{name: "another realm cannot pass for ours", rules: "DEFAULT", in: "hbase/h1@AWAY", want: "hbase/h1@AWAY"},
		{name: "no realm", rules: "DEFAULT", in: "hbase/h1", want: "hbase/h1"},
		{name: "three parts", rules: "DEFAULT", in: "a/b/c@HOME", want: "a/b/c@HOME"},
		{name: "a rule admits a realm", rules: foreign, in: "ann@AD.TEST", want: "ann"},
		{name: "a match must be whole", rules: foreign, in: "ann@AD.TEST.EVIL", want: "ann@AD.TEST.EVIL"},
		{name: "groups and escapes", rules: foreign, in: "joe/admin@AWAY", want: "oe$jx"},
		{name: "g replaces everywhere", rules: foreign, in: "a/h@AWAY", want: "a__W_Y"},
		{name: "without g only the first", rules: "RULE:[1:$1]s/a/o/", in: "anna@AWAY", want: "onna"},
		{name: "later rule", rules: foreign, in: "bob@HOME", want: "bob"},
		{name: "a result with a realm ends the search", rules: "RULE:[1:$1@$0]DEFAULT", in: "bob@HOME", want: "bob@HOME"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			rules, err := ParseNameRules(tt.rules)
			if got := (NameMapping{rules, "HOME", !tt.keepHost, !tt.keepRealm}).Map(tt.in); err != nil || got != tt.want {
				t.Errorf("Map(%q) = %q, %v; want %q", tt.in, got, err, tt.want)
			}
		})
	}
	for rules, want := range map[string]string{
		"DEFAULT default": `at "default"`, "RULE:[1:$2]": "$2 is not one of", "RULE:[1:$]": "$ is not one of",
		"DEFAULT RULE:[1:$1]([)": "rule 2", "RULE:[1:$1]s/(?=a)//": "rule 1",
	} {
		if _, err := ParseNameRules(rules); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseNameRules(%q) = %v; want %q", rules, err, want)
		}
	}
}
