package auth

import (
	"reflect"
	"testing"
)

func TestParseJAAS(t *testing.T) {
	got, err := ParseJAAS(`/* Two
		sections */ Server { // users
		a.B REQUIRED user_bob = "p\"w\\\t\101\q;}" "user_a@R"="//not/*a comment" debug=true user_x-1.y="";
		c.D optional;
	}; Empty {};`)
	want := map[string][]LoginModule{"Empty": nil, "Server": {
		{"a.B", map[string]string{"user_bob": "p\"w\\\tAq;}", "user_a@R": "//not/*a comment", "debug": "true", "user_x-1.y": ""}},
		{"c.D", map[string]string{}},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("ParseJAAS = %q, %v; want %q", got, err, want)
	}
}

func TestParseJAASNamesTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"S { m required\n u=\"a\"\n};":     `line 3: expected an option or ";"`,
		"S { m required; }":                `line 1: expected ";"`,
		"S { m required\n u=\"a;\n};":      "line 2: expected a value in double quotes",
		"S { m required u='a'; };":         "line 1: expected a value in double quotes",
		"S { m required u=\"a\"; v=b; };":  "line 1: expected required, requisite, sufficient or optional",
		"S { m required; };\nS { m req; }": "line 2: expected a section name that has not been used before",
		"# comment":                        "line 1: expected a section name; a comment starts with //",
		"S { /* open":                      `line 1: expected a login module or "}"`,
	} {
		if _, err := ParseJAAS(text); err == nil || err.Error() != want {
			t.Errorf("ParseJAAS(%q) = %v; want %s", text, err, want)
		}
	}
}
