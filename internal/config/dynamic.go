package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/magiconair/properties"

	"rookery/internal/model/membership"
)

const nextSuffix = ".dynamic.next"

// readNext returns the membership that was proposed when the server stopped, or nil.
func (r *reader) readNext(active *membership.Config) (*membership.Config, error) {
	if r.file == "" || r.dynamicFile == "" {
		return nil, nil
	}
	name := r.file + nextSuffix
	lines, err := readProperties(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	next, err := membership.Parse(lines)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", quoteIfOdd(name), err)
	case next.Version == 0 || len(next.Members) == 0:
		return nil, fmt.Errorf("%s needs server.N lines and a version line, as a reconfiguration writes them", quoteIfOdd(name))
	case next.Version <= active.Version:
		return nil, nil // Left over from a change that has been committed.
	case !r.Reconfig:
		return nil, fmt.Errorf("%s holds an unfinished reconfiguration; set reconfigEnabled=true to finish it", quoteIfOdd(name))
	}
	return next, nil
}

// checkRewritable refuses settings that would hide a reconfiguration from the next start.
func (r *reader) checkRewritable() error {
	if !r.Reconfig {
		return nil
	}
	for _, s := range r.settings {
		if s.source == overridesSource && (membership.IsKey(s.name) || s.name == "dynamicConfigFile") {
			return fmt.Errorf("%v: with reconfigEnabled this belongs in a config file, which the server rewrites", s)
		}
	}
	return nil
}

// DynamicFiles stores the membership beside zoo.cfg, in Java's files. It is a
// replication.ConfigStore, for one goroutine.
type DynamicFiles struct {
	static string
	id     membership.ServerID
	// clientAddress is kept in zoo.cfg whenever the server's own line lacks it.
	clientAddress string
}

// OpenDynamicFiles checks that the folder of zoo.cfg can be written.
func (c *Config) OpenDynamicFiles() (*DynamicFiles, error) {
	static, err := filepath.Abs(c.Ensemble.File)
	if err != nil {
		return nil, err
	}
	probe := static + ".tmp"
	err = os.WriteFile(probe, nil, 0o600)
	if err == nil {
		err = os.Remove(probe)
	}
	if err != nil {
		return nil, fmt.Errorf("with reconfigEnabled the server must be able to write in the folder of its config file: %w", printable(err))
	}
	return &DynamicFiles{static: static, id: c.ServerID, clientAddress: c.ClientAddress}, nil
}

// SaveNext writes zoo.cfg.dynamic.next, or with nil removes it.
func (f *DynamicFiles) SaveNext(next *membership.Config) error {
	if next != nil {
		return f.replace(f.static+nextSuffix, dynamicText(next, true))
	}
	if err := os.Remove(f.static + nextSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return syncDir(f.static)
}

// SaveActive writes zoo.cfg.dynamic.VERSION, and only then points zoo.cfg at it.
func (f *DynamicFiles) SaveActive(members *membership.Config) error {
	dynamic := fmt.Sprintf("%s.dynamic.%x", f.static, int64(members.Version))
	if err := f.replace(dynamic, dynamicText(members, false)); err != nil {
		return err
	}
	old, err := readText(f.static)
	if err != nil {
		return err
	}
	self, isMember := members.Member(f.id)
	if self.ClientPort != 0 {
		f.clientAddress = self.ClientAddr()
	}
	kept, keys := withoutKeys(old, func(key string) bool {
		isClientKey := key == "clientPort" || key == "clientPortAddress"
		return membership.IsKey(key) || key == "dynamicConfigFile" || key == "peerType" || (isClientKey && self.ClientPort != 0)
	})
	if !slices.Contains(keys, "dynamicConfigFile") {
		if err := f.replace(f.static+".bak", old); err != nil {
			return err
		}
	}
	if isMember && self.ClientPort == 0 && !slices.Contains(keys, "clientPort") {
		host, port, _ := net.SplitHostPort(f.clientAddress)
		kept += "clientPortAddress=" + escape(host) + "\nclientPort=" + port + "\n"
	}
	return f.replace(f.static, kept+"dynamicConfigFile="+escape(dynamic)+"\n")
}

func dynamicText(members *membership.Config, withVersion bool) string {
	lines := strings.Split(string(members.Text()), "\n")
	if !withVersion {
		lines = lines[:len(lines)-1]
	}
	slices.Sort(lines)
	return escape(strings.Join(lines, "\n")) // As in Java, no newline ends it.
}

// escape writes text so that Java, which reads these files as Latin-1, gets it back.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\\':
			out.WriteString(`\\`)
		case r > '~' && r <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// withoutKeys removes entries from a properties file and keeps the rest as written,
// comments included. It also lists every key that it saw.
func withoutKeys(text string, unwanted func(key string) bool) (kept string, keys []string) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	var out strings.Builder
	entry := ""
	// The blank line ends an entry that the file leaves open.
	for line := range strings.Lines(strings.TrimRight(text, "\n") + "\n\n") {
		entry += line
		first, body := strings.TrimSpace(entry), strings.TrimSuffix(line, "\n")
		isComment := strings.HasPrefix(first, "#") || strings.HasPrefix(first, "!")
		if backslashes := len(body) - len(strings.TrimRight(body, `\`)); backslashes%2 == 1 && !isComment {
			continue
		}
		key := ""
		if parsed, err := loader.LoadBytes([]byte(entry)); err == nil && parsed.Len() == 1 {
			key = strings.TrimSpace(parsed.Keys()[0])
			keys = append(keys, key)
		}
		if !unwanted(key) {
			out.WriteString(entry)
		}
		entry = ""
	}
	kept = out.String()
	if !strings.HasSuffix(kept, "\\\n\n") {
		kept = strings.TrimSuffix(kept, "\n")
	}
	return kept, keys
}

// replace changes a file atomically and durably. It gets the mode of zoo.cfg, which may hold secrets.
func (f *DynamicFiles) replace(name, content string) error {
	info, err := os.Stat(f.static)
	if err != nil {
		return err
	}
	temp, err := os.OpenFile(name+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = temp.WriteString(content)
	err = errors.Join(err, temp.Chmod(info.Mode().Perm()), temp.Sync(), temp.Close())
	if err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), name); err != nil {
		return err
	}
	return syncDir(name)
}

func syncDir(ofFile string) error {
	dir, err := os.Open(filepath.Dir(ofFile))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
