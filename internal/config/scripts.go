package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxScripts bounds the files that are searched, with those that they include.
const maxScripts = 64

// startScripts returns the files that would have given flags to a Java server with this zoo.cfg.
func (r *reader) startScripts() []string {
	dirs := []string{filepath.Dir(r.file)}
	if dir := r.getenv("ZOOCFGDIR"); dir != "" {
		dirs = append(dirs, dir)
	}
	var scripts []string
	for _, dir := range dirs {
		dir, _ = filepath.Abs(dir) // It fails only with no working directory, where nothing is found either.
		for _, name := range []string{"zookeeper-env.sh", "java.env", "environment"} {
			scripts = append(scripts, filepath.Join(dir, name))
		}
		// Debian's init script reads /etc/default/zookeeper after /etc/zookeeper/conf/environment.
		if etc, ok := strings.CutSuffix(dir, "/zookeeper/conf"); ok {
			scripts = append(scripts, etc+"/default/zookeeper")
		}
	}
	return scripts
}

// checkStartScripts refuses to run without a server flag that those files hold. It only
// searches them: to run one would let whoever can write it act as this server.
func (r *reader) checkStartScripts() error {
	if r.file == "" {
		return nil
	}
	var flags []setting
	scripts := r.startScripts()
	for i := 0; i < len(scripts); i++ {
		path := scripts[i]
		if slices.Index(scripts, path) < i || isNoFile(path) {
			continue
		}
		text, err := readText(path)
		if err != nil {
			return fmt.Errorf("%w; it may hold flags for the server, so make it readable or move it away", err)
		}
		commands := serverCommands(text)
		flags = append(flags, flagsIn(commands, quoteIfOdd(path))...)
		scripts = append(scripts, r.includesIn(commands, path)...)
		if len(scripts) > maxScripts {
			return fmt.Errorf("%s leads to over %d other files, which may hold flags for the server; move it away", quoteIfOdd(path), maxScripts)
		}
	}
	return r.checkInForce(flags)
}

func isNoFile(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular())
}

var (
	// shellToken is a comment or a word. A # starts a comment only where a word could start.
	shellToken = regexp.MustCompile(`(?s)#[^\n]*|(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s;&|])+`)
	unquote    = strings.NewReplacer("\\\n", "", `\`, "", `"`, "", `'`, "")

	flagInScript       = regexp.MustCompile(`-D([\w.-]+)(?:=(\S*))?`)
	autocreateInScript = regexp.MustCompile(`(?m)^` + autocreateVariable + `=.`)
	// includeInScript finds ". FILE", "source FILE", "$(cat FILE)" and the JVM's argument files.
	includeInScript = regexp.MustCompile(`(?:(?:^|[\s(\x60])(?:\.|source|cat)\s+|[\s=]@|VMOptionsFile=)((?:\$\([^)]*\)|[^\s)\x60])+)`)
	computedFolder  = regexp.MustCompile(`^.*\$[^/]*/`)
)

// serverCommands returns a script's words, one to a line, without comments, quotes and the flags for zkCli.sh.
func serverCommands(script string) string {
	const clientVariable = "CLIENT_JVMFLAGS"
	var all, forServer strings.Builder
	for _, token := range shellToken.FindAllString(script, -1) {
		if token[0] == '#' {
			continue
		}
		word := unquote.Replace(token) + "\n"
		all.WriteString(word)
		if !strings.HasPrefix(word, clientVariable+"=") && !strings.HasPrefix(word, clientVariable+"+=") {
			forServer.WriteString(word)
		}
	}
	if strings.Contains(forServer.String(), "$"+clientVariable) || strings.Contains(forServer.String(), "${"+clientVariable) {
		return all.String()
	}
	return forServer.String()
}

func flagsIn(commands, source string) []setting {
	var flags []setting
	for _, match := range flagInScript.FindAllStringSubmatch(commands, -1) {
		// The last flag of ${NAME:-...} or of an array runs into its bracket.
		flags = append(flags, setting{match[1], strings.TrimRight(match[2], ")}"), source})
	}
	if autocreateInScript.MatchString(commands) {
		s := noAutocreate(autocreateVariable + " in " + source)
		s.name = propertyPrefix + s.name
		flags = append(flags, s)
	}
	return flags
}

// includesIn returns the files that a script reads. A folder that only a shell could work out is taken to be the script's.
func (r *reader) includesIn(commands, script string) []string {
	var paths []string
	for _, match := range includeInScript.FindAllStringSubmatch(commands, -1) {
		path := computedFolder.ReplaceAllString(match[1], "")
		switch {
		case isComputed(path):
			r.warnf("%s reads %q, which only a shell can find; any flags for the server in it are not in force", quoteIfOdd(script), match[1])
		case filepath.IsAbs(path):
			paths = append(paths, path)
		default:
			paths = append(paths, filepath.Join(filepath.Dir(script), path))
		}
	}
	return paths
}

func isComputed(text string) bool { return strings.ContainsAny(text, "$`") }

// checkInForce fails for flags in a script that the server is not running with, and reports each
// key once. A script may give a key several values, on branches that only a shell can choose between.
func (r *reader) checkInForce(flags []setting) error {
	var errs []error
	seen := map[string]bool{}
	for _, written := range flags {
		s, k, misplaced := asKey(written)
		switch {
		case k == nil, misplaced != "" && k.traits&guard == 0:
		case k.traits&notHonoured != 0:
			if err := k.apply(r, s); err != nil {
				errs = append(errs, fmt.Errorf("%v: %w", written, err))
			}
		case !seen[s.name]:
			seen[s.name] = true
			if !slices.ContainsFunc(flags, func(other setting) bool { return other.name == written.name && r.inForce(k, s.name, other.value) }) {
				errs = append(errs, fmt.Errorf("%v is not in force, since Rookery runs no script; set it in zoo.cfg or SERVER_JVMFLAGS, or remove it there", written))
			}
		}
	}
	return errors.Join(errs...)
}

func (r *reader) inForce(k *key, name, value string) bool {
	current, set := r.settings[name]
	if !set {
		return strings.EqualFold(value, k.fallback)
	}
	overrulesFlags := current.source == overridesSource || (current.source == r.source() && k.traits&bareFlag == 0)
	return overrulesFlags || isComputed(value) || strings.EqualFold(current.value, value)
}
