package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/model/membership"
)

// FuzzZooCfg stops before the steps that would open the files, or look up the hosts, that an input names.
func FuzzZooCfg(f *testing.F) {
	f.Add(ensemble+withSASL+"4lw.commands.whitelist=ruok,\\\n mntr\r\n! note\nsecurity.auth_to_local: RULE:[1:$1](a.*)s/a/b/ DEFAULT", jaasFlag)
	f.Add("\ufeffdataDir \\u00e9\nzookeeper.maxCnxns=0x10\nssl.clientAuth=want\nadmin.commandURL=/a/", "-Xmx1g -Dzookeeper.snapCount=5 -Dx")
	f.Add("\xff\xfed\x00=\x001\x00", "@file")
	file := filepath.Join(f.TempDir(), "zoo.cfg")
	f.Fuzz(func(t *testing.T, content, flags string) {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		r := newReader(file)
		err := r.gather(nil, func(string) string { return flags })
		if err == nil {
			err = r.applyKeys()
		}
		if messages := fmt.Sprint(err, r.Warnings); strings.ContainsAny(messages, "\x00\x1b\r") {
			t.Errorf("a control character is shown: %q", messages)
		}
	})
}

func FuzzServerLines(f *testing.F) {
	f.Add(servers + "version=100000000")
	f.Add("server.1=]:2888:3")
	f.Add("server.1=[::1]:2888:3888:participant;[::1]:2181\nserver.2=b:1:2:observer;3\ngroup.1=1\nweight.1=2")
	f.Fuzz(func(t *testing.T, text string) {
		members, err := membership.Parse(linesOf(text))
		if err != nil {
			return
		}
		if again, err := membership.ParseText(members.Text()); err != nil || string(again.Text()) != string(members.Text()) {
			t.Errorf("%q reads back as %v, %v", members.Text(), again, err)
		}
	})
}

func linesOf(text string) map[string]string {
	lines := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		lines[name] = value
	}
	return lines
}
