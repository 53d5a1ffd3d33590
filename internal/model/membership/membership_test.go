package membership

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const three = "server.1=a:1:2\nserver.2=b:1:2\nserver.3=c:1:2\n"

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := ParseText([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestText(t *testing.T) {
	tests := []struct{ name, in, want string }{
		{"role is spelt out", "server.1=a:2888:3888", "server.1=a:2888:3888:participant\nversion=0"},
		{"bare client port", "server.1=a:1:2;2181", "server.1=a:1:2:participant;0.0.0.0:2181\nversion=0"},
		{"empty client part", "server.1=a:1:2;", "server.1=a:1:2:participant\nversion=0"},
		{"stray spaces and CRLF", "server.1 = a:1:2: Participant ; h:3 \r\n\r\nversion=1f\r\n", "server.1=a:1:2:participant;h:3\nversion=1f"},
		{"IPv6 is expanded", "server.1=[::1]:1:2;[fe80::0a%eth0]:3", "server.1=[0:0:0:0:0:0:0:1]:1:2:participant;[fe80:0:0:0:0:0:0:a%eth0]:3\nversion=0"},
		{"ids are in hash order", "server.2=a:1:2\nserver.17=b:1:2:OBSERVER", "server.17=b:1:2:observer\nserver.2=a:1:2:participant\nversion=0"},
		{
			"groups list every weight", "server.1=a:1:2\nserver.2=b:1:2\ngroup.7=2:1\nweight.2=3",
			"server.1=a:1:2:participant\nserver.2=b:1:2:participant\ngroup.7=1:2\nweight.1=1\nweight.2=3\nversion=0",
		},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			for _, in := range []string{tt.in, tt.want} {
				if got := string(mustParse(t, in).Text()); got != tt.want {
					t.Errorf("Text of %q = %q; want %q", in, got, tt.want)
				}
			}
		})
	}
}

func TestParseIgnoresOtherKeys(t *testing.T) {
	c, err := Parse(map[string]string{"serverCnxnFactory": "x", "server.4": "[::1]:1:2;3"})
	want := []Member{{ID: 4, QuorumAddr: "[::1]:1", ElectionAddr: "[::1]:2", ClientHost: "0.0.0.0", ClientPort: 3}}
	if err != nil || !slices.Equal(c.Members, want) {
		t.Errorf("Parse = %+v, %v; want %+v", c, err, want)
	}
}

func TestErrorsNameTheKey(t *testing.T) {
	tests := []struct{ in, key, cause string }{
		{"server.x=a:1:2", "server.x", "whole number"},
		{"server.1=a:1", "server.1", "ELECTION_PORT"},
		{"server.1=::1:1:2", "server.1", "brackets"},
		{"server.1=]:1:2", "server.1", "brackets"},
		{"server.1=a:1:2;[[b]:3", "server.1", "brackets"},
		{"server.1=a:1:1", "server.1", "must differ"},
		{"server.1=a:1:65536", "server.1", "not a port"},
		{"server.1=a:1:2;3;4", "server.1", "not a port"},
		{"server.1=a:1:2:leader", "server.1", "role"},
		{"server.1=a:1:2|b:1:2", "server.1", "multiAddress"},
		{"server.1=a:1:2\nserver.01=b:1:2", "server.1", "two lines"},
		{"server.1=a:1:2:observer", "server.1", "no server is a participant"},
		{three + "version=0x1", "version", "hexadecimal"},
		{three + "weight.1=2", "server.1", "no group"},
		{three + "group.1=1:2", "server.3", "no group"},
		{three + "group.1=1,2,3", "group.1", "colons"},
		{three + "group.1=1:2:3:4", "group.1", "no server.4"},
		{three + "group.1=1:2\ngroup.2=2:3", "group.2", "already in group.1"},
		{three + "group.1=1:2:3\nweight.1=-1", "weight.1", "whole number"},
		{three + "group.1=1:2:3\nweight.9=1", "weight.9", "no server.9"},
		{three + "server.4=d:1:2:observer\ngroup.1=1:2:3:4", "group.1", "observer"},
		{three + "group.1=1:2:3\nweight.1=0\nweight.2=0\nweight.3=0", "weight.N", "no quorum"},
		{three + "tickTime=1", "tickTime", "not a server"},
	}
	for _, tt := range tests {
		_, err := ParseText([]byte(tt.in))
		if err == nil || !strings.Contains(err.Error(), tt.key) || !strings.Contains(err.Error(), tt.cause) {
			t.Errorf("ParseText(%q) = %v; want an error with %q and %q", tt.in, err, tt.key, tt.cause)
		}
	}
}

func TestIsQuorum(t *testing.T) {
	const five = three + "server.4=d:1:2\nserver.5=e:1:2\n"
	const groups = five + "group.1=1:2:3\ngroup.2=4\ngroup.3=5\n"
	tests := []struct {
		name, config string
		agree        []ServerID
		want         bool
	}{
		{"two of three", three, []ServerID{1, 3}, true},
		{"half is not enough", three + "server.4=d:1:2", []ServerID{1, 2}, false},
		{"observers and strangers do not count", three + "server.4=d:1:2:observer", []ServerID{1, 4, 9}, false},
		{"two groups of three", groups, []ServerID{4, 5}, true},
		{"a majority of servers in one group", groups, []ServerID{1, 2, 3}, false},
		{"a minority within a group", groups, []ServerID{1, 4}, false},
		{"a heavy server carries its group", groups + "weight.1=3", []ServerID{1, 4}, true},
		{"half of a group's weight", groups + "weight.1=2", []ServerID{1, 4}, false},
		{"weightless groups are left out", groups + "weight.4=0\nweight.5=0", []ServerID{1, 2}, true},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			if got := mustParse(t, tt.config).IsQuorum(func(id ServerID) bool { return slices.Contains(tt.agree, id) }); got != tt.want {
				t.Errorf("IsQuorum(%v) = %v; want %v", tt.agree, got, tt.want)
			}
		})
	}
}

func TestTextAfterChangeHasJavasOrder(t *testing.T) {
	lines := func(ids ...int) (text string) {
		for _, id := range ids {
			text += fmt.Sprintf("server.%d=h%[1]d:1:2:participant;h%[1]d:3\n", id)
		}
		return text + "version=0"
	}
	tests := []struct {
		name      string
		old, want []int
	}{
		{name: "two members leave four buckets", old: []int{2, 4}, want: []int{4, 2}},
		{name: "three members leave eight", old: []int{1, 4, 8}, want: []int{8, 1, 4}},
		{name: "a joiner is last in its bucket", old: []int{3, 6}, want: []int{6, 2, 3}},
		{name: "a fourth member doubles four buckets", old: []int{1, 2}, want: []int{1, 2, 3, 4}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			want := lines(tt.want...)
			if got := mustParse(t, want).TextAfterChange(mustParse(t, lines(tt.old...))); string(got) != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}
