package config

import (
	"fmt"
	"regexp"
	"strings"
)

// flagVariables are where a Java server gets flags: from the JVM itself, or from the start
// script of Debian, Kafka or ZooKeeper. They are in Java's order, in which the last wins.
var flagVariables = []string{
	"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "JAVA_OPTS", "KAFKA_OPTS", "SERVER_JVMFLAGS", "JVMFLAGS", "_JAVA_OPTIONS",
}

// autocreateVariable is zkServer.sh's way to say datadir.autocreate=false. Any value but "" counts.
const autocreateVariable = "ZOO_DATADIR_AUTOCREATE_DISABLE"

func noAutocreate(source string) setting { return setting{"datadir.autocreate", "false", source} }

// jvmFlags lists the -D flags of the environment.
func jvmFlags(getenv func(string) string) ([]setting, error) {
	var flags []setting
	for _, variable := range flagVariables {
		for _, word := range splitFlags(variable, getenv(variable)) {
			// Each of these could hide a flag that bears on security.
			if strings.IndexAny(word, `"'`) == 0 {
				return nil, fmt.Errorf("a flag in %s starts with a quote, which no shell has removed; leave the quotes out", variable)
			}
			for _, prefix := range []string{"@", "-XX:VMOptionsFile="} {
				if file, ok := strings.CutPrefix(word, prefix); ok {
					return nil, fmt.Errorf("%s names the argument file %q, which is not read; list its -D flags instead", variable, file)
				}
			}
			if definition, ok := strings.CutPrefix(word, "-D"); ok {
				name, value, _ := strings.Cut(definition, "=")
				flags = append(flags, setting{name, value, variable})
			}
		}
	}
	return flags, nil
}

var (
	quotedPart = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
	quotedWord = regexp.MustCompile(`(?:` + quotedPart.String() + `|\S)+`)
)

func splitFlags(variable, value string) []string {
	if strings.HasSuffix(variable, "JVMFLAGS") {
		return strings.Fields(value) // zkServer.sh honours no quotes.
	}
	words := quotedWord.FindAllString(value, -1)
	for i, word := range words {
		words[i] = quotedPart.ReplaceAllString(word, "$1$2")
	}
	return words
}
