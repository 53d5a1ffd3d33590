package shell

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// The tests against real servers, zkCli and a terminal are in test/tools.

func TestSplitLine(t *testing.T) {
	for in, want := range map[string][]string{
		"\ufeff get\t/a \r":       {"get", "/a"},
		"  # a comment":           nil,
		`set /a {"k":"v\n"}`:      {"set", "/a", `{"k":"v\n"}`},
		`set "/a b" 'it is "so"'`: {"set", "/a b", `it is "so"`},
		`set /a ""`:               {"set", "/a", ""},
		"set /a #1":               {"set", "/a", "#1"},
	} {
		if got, err := splitLine(in); !slices.Equal(got, want) || err != nil {
			t.Errorf("splitLine(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
	if _, err := splitLine(`set /a "open`); err == nil {
		t.Error("an open quote was accepted")
	}
}

func TestParse(t *testing.T) {
	tests := []struct {
		name        string
		words, args []string
		flags       map[string]string
	}{
		{"flags come anywhere", []string{"/a", "-t", "5", "x", "-s"}, []string{"/a", "x"}, map[string]string{"t": "5", "s": ""}},
		{"switches join", []string{"-se", "/a"}, []string{"/a"}, map[string]string{"s": "", "e": ""}},
		{"a negative number is data", []string{"/a", "-5"}, []string{"/a", "-5"}, nil},
		{"two dashes end the flags", []string{"/a", "--", "-e"}, []string{"/a", "-e"}, nil},
		{"an unknown flag is refused", []string{"-z", "/a"}, nil, nil},
		{"a missing value is refused", []string{"/a", "-t"}, nil, nil},
		{"a stray word is refused", []string{"/a", "b", "c", "d"}, nil, nil},
	}
	for _, tt := range tests {
		r, err := findCommand("create").parse(tt.words)
		if (err != nil) != (tt.args == nil) || (err == nil && (!slices.Equal(r.args, tt.args) || !maps.Equal(r.flags, tt.flags))) {
			t.Errorf("%s: got %+v, %v", tt.name, r, err)
		}
	}
}

func TestConnectString(t *testing.T) {
	const config = "server.1=a:1:2:participant;0.0.0.0:2181\nserver.2=[::1]:1:2:observer;[::]:2182\n" +
		"server.3=c:1:2:participant;10.0.0.3:2183\nserver.4=d:1:2:participant\nversion=100000000"
	if got, want := connectString(config), "a:2181,[::1]:2182,10.0.0.3:2183"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadMembers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "members")
	if err := os.WriteFile(file, []byte("\ufeffserver.1 = a:1:2;3 \r\n# gone\r\n\r\nversion=1\r\nserver.2=b:1:2;3"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := readMembers(file); !slices.Equal(got, []string{"server.1=a:1:2;3", "server.2=b:1:2;3"}) || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
