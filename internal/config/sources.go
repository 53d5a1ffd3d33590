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

// maybeSecret holds for an unknown key too, which may be a secret's misspelt.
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
// lets the value that Java would use win over one that only we read.
func (r *reader) gather(overrides map[string]string, getenv func(string) string) error {
	var inFile map[string]string
	if r.file != "" {
		var err error
		if inFile, err = readProperties(r.file); err != nil {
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
	flags, err := jvmFlags(getenv)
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
	for _, s := range settingsOf(overrides, overridesSource) {
		s.name = strings.TrimPrefix(s.name, propertyPrefix)
		r.settings[s.name] = s
	}
	return errors.Join(errs...)
}

// addProperty takes a setting that is named as a Java system property.
func (r *reader) addProperty(s setting) error {
	written := s
	var prefixed bool
	s.name, prefixed = strings.CutPrefix(s.name, propertyPrefix)
	k := findKey(s.name)
	var advice string
	switch {
	case !prefixed && (k == nil || (k.isFamily() && k.traits&(guard|fileOnly) != guard)):
		return nil // A flag for the JVM or a library, such as -Dlog.dir or -Dserver.port.
	case k != nil && k.traits&fileOnly != 0:
		advice = fmt.Sprintf("it works only as the zoo.cfg key %s", quoteIfOdd(s.name))
	case k != nil && !prefixed && k.traits&(bareFlag|eitherFlag) == 0:
		advice = fmt.Sprintf("it works only as -D%s%s", propertyPrefix, quoteIfOdd(s.name))
	default:
		r.settings[s.name] = s
		return nil
	}
	if k.traits&guard != 0 {
		return fmt.Errorf("%v: %s", written, advice)
	}
	r.warnf("%v is ignored: %s", written, advice)
	return nil
}

// jvmFlags lists the -D flags in the order that zkServer.sh gives them to Java,
// which takes the last. The script splits at spaces and honours no quotes.
func jvmFlags(getenv func(string) string) ([]setting, error) {
	if getenv == nil {
		return nil, nil
	}
	var flags []setting
	for _, variable := range []string{"SERVER_JVMFLAGS", "JVMFLAGS"} {
		for _, word := range strings.Fields(getenv(variable)) {
			// Either could hide a flag that bears on security.
			switch word[0] {
			case '"', '\'':
				return nil, fmt.Errorf("a flag in %s starts with a quote, which no shell has removed; leave the quotes out", variable)
			case '@':
				return nil, fmt.Errorf("%s names the argument file %q, which is not read; list its -D flags instead", variable, word[1:])
			}
			if definition, ok := strings.CutPrefix(word, "-D"); ok {
				name, value, _ := strings.Cut(definition, "=")
				flags = append(flags, setting{name, value, variable})
			}
		}
	}
	return flags, nil
}

func settingsOf(values map[string]string, source string) []setting {
	var list []setting
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, setting{strings.TrimSpace(name), strings.TrimSpace(values[name]), source})
	}
	return list
}

func (r *reader) warnUnknown(s setting) {
	for _, k := range keys {
		if strings.EqualFold(k.name, s.name) {
			r.warnf("unknown key %v is ignored; did you mean %s?", s, k.name)
			return
		}
	}
	r.warnf("unknown key %v is ignored", s)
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
