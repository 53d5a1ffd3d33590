package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxFileBytes keeps a wrong path, such as a snapshot's, from filling memory.
	maxFileBytes    = 16 << 20
	propertyPrefix  = "zookeeper."
	overridesSource = "the given settings"
)

// setting is one key with its value and where it was found.
type setting struct{ name, value, source string }

// maybeSecret is also true of an unknown key, which may be a misspelling of a secret one.
func (s setting) maybeSecret() bool {
	k := findKey(strings.TrimPrefix(s.name, propertyPrefix))
	return k == nil || k.traits&secret != 0
}

func (s setting) String() string {
	if s.maybeSecret() {
		return quoteIfOdd(s.name) + " in " + s.source
	}
	return fmt.Sprintf("%s=%.200q in %s", quoteIfOdd(s.name), s.value, s.source)
}

// gather fills r.settings. Later sources replace earlier ones, in an order that
// lets the value that Java would use win over one that only Rookery reads.
func (r *reader) gather(overrides map[string]string, getenv func(string) string) error {
	r.getenv = getenv
	if getenv == nil {
		r.getenv = func(string) string { return "" }
	}
	var inFile map[string]string
	if r.file != "" {
		var err error
		inFile, err = readProperties(r.file)
		if err != nil {
			return err
		}
	}
	var unreadByJava, readByJava []setting
	for _, s := range settingsOf(inFile, r.source()) {
		if k := findKey(s.name); strings.HasPrefix(s.name, propertyPrefix) || (k != nil && k.traits&bareFlag != 0) {
			unreadByJava = append(unreadByJava, s)
		} else {
			readByJava = append(readByJava, s)
		}
	}
	flags, err := jvmFlags(r.getenv)
	if err != nil {
		return err
	}
	r.properties = map[string]string{}
	var errs []error
	for _, s := range unreadByJava {
		if k := findKey(strings.TrimPrefix(s.name, propertyPrefix)); k != nil && k.traits&fileOnly == 0 {
			r.warnf("%v: Java ZooKeeper reads this only as a -D flag, so Java servers given the same file ignore it", s)
		}
		errs = append(errs, r.addProperty(s))
	}
	for _, s := range flags {
		r.properties[s.name] = s.value
		errs = append(errs, r.addProperty(s))
	}
	for _, s := range readByJava {
		r.settings[s.name] = s
	}
	// zkServer.sh looks for the folders itself, whatever zoo.cfg says.
	if r.getenv(autocreateVariable) != "" {
		s := noAutocreate(autocreateVariable)
		r.settings[s.name] = s
	}
	for _, s := range settingsOf(overrides, overridesSource) {
		s.name = strings.TrimPrefix(s.name, propertyPrefix)
		r.settings[s.name] = s
	}
	return errors.Join(errs...)
}

// asKey names a Java system property as zoo.cfg would. The key is nil if there is none.
// If Java would not read the key under that name, misplaced says where it belongs.
func asKey(written setting) (s setting, k *key, misplaced string) {
	var prefixed bool
	s = written
	s.name, prefixed = strings.CutPrefix(s.name, propertyPrefix)
	k = findKey(s.name)
	switch {
	case k == nil:
	case !prefixed && k.isFamily() && k.traits&(guard|fileOnly) != guard:
		k = nil // Such as -Dlog.dir or -Dserver.port.
	case k.traits&fileOnly != 0:
		misplaced = fmt.Sprintf("it works only as the zoo.cfg key %s", quoteIfOdd(s.name))
	case !prefixed && k.traits&(bareFlag|eitherFlag) == 0:
		misplaced = fmt.Sprintf("it works only as -D%s%s", propertyPrefix, quoteIfOdd(s.name))
	}
	return s, k, misplaced
}

// addProperty takes a setting that is named as a Java system property.
func (r *reader) addProperty(written setting) error {
	switch s, k, misplaced := asKey(written); {
	case k == nil && s.name == written.name: // A flag for the JVM or a library.
	case misplaced == "":
		r.settings[s.name] = s
	case k.traits&guard != 0:
		return fmt.Errorf("%v: %s", written, misplaced)
	default:
		r.warnf("%v is ignored: %s", written, misplaced)
	}
	return nil
}

func settingsOf(values map[string]string, source string) []setting {
	var list []setting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, setting{strings.TrimSpace(name), strings.TrimSpace(values[name]), source})
	}
	return list
}

// unknownKey only warns, unless the key is a security setting in the wrong case.
func (r *reader) unknownKey(s setting) error {
	meant := slices.IndexFunc(keys, func(k key) bool { return strings.EqualFold(k.name, s.name) })
	if meant < 0 {
		r.warnf("unknown key %v is ignored", s)
		return nil
	}
	k := keys[meant]
	if k.traits&guard != 0 && !r.isSet(k.name) {
		return fmt.Errorf("%v does not count, since keys are case-sensitive; write %s, or remove it", s, k.name)
	}
	r.warnf("unknown key %v is ignored; did you mean %s?", s, k.name)
	return nil
}

func readProperties(path string) (map[string]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		// The library's message can quote a value, which may be a secret.
		line, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "properties: Line "), ":")
		return nil, fmt.Errorf(`%s, line %s: want KEY=VALUE, with any backslash written as \\`, quoteIfOdd(path), line)
	}
	return parsed.Map(), nil
}

func readBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, printable(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes for a settings file", quoteIfOdd(path), maxFileBytes)
	}
	return content, printable(err)
}

// readText returns a file as UTF-8 with "\n" at the end of each line.
func readText(path string) (string, error) {
	content, err := readBytes(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	if err != nil || slices.Contains(text, 0) {
		return "", fmt.Errorf("%s holds NUL bytes; save it as UTF-8 text", quoteIfOdd(path))
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), nil
}

// quoteIfOdd keeps a user's text from acting on a terminal or hiding in a log.
func quoteIfOdd(text string) string {
	if quoted := strconv.Quote(text); text == "" || len(quoted) != len(text)+2 {
		return quoted
	}
	return text
}

// printable applies quoteIfOdd to the path in a file error.
func printable(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", quoteIfOdd(failure.Path), failure.Err)
	}
	return err
}
