package shell

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"rookery/client"
)

const blanks = " \t\r"

// splitLine splits as zkCli does, not as a Unix shell: a quote counts only at the
// start of a word and a backslash never, so that {"a":"b\n"} stays as it is.
func splitLine(line string) (words []string, err error) {
	line = strings.TrimLeft(line, "\ufeff"+blanks)
	if strings.HasPrefix(line, "#") {
		return nil, nil
	}
	for ; line != ""; line = strings.TrimLeft(line, blanks) {
		var word string
		if quote := line[:1]; quote == `"` || quote == "'" {
			var closed bool
			word, line, closed = strings.Cut(line[1:], quote)
			if !closed {
				return nil, fmt.Errorf("a %s is not closed", quote)
			}
		} else {
			end := strings.IndexAny(line+" ", blanks)
			word, line = line[:end], line[end:]
		}
		words = append(words, word)
	}
	return words, nil
}

// request is a command's arguments.
type request struct {
	args  []string
	flags map[string]string
}

func (r request) has(flag string) bool {
	_, found := r.flags[flag]
	return found
}

func (r request) arg(i int, fallback string) string {
	if i < len(r.args) {
		return r.args[i]
	}
	return fallback
}

// number returns a flag's value, or fallback if it is not set.
func (r request) number(flag string, fallback, least, most int64) (int64, error) {
	if !r.has(flag) {
		return fallback, nil
	}
	n, err := strconv.ParseInt(r.flags[flag], 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("-%s is %q; want a number from %d to %d", flag, r.flags[flag], least, most)
	}
	return n, nil
}

func (r request) version() (int32, error) {
	n, err := r.number("v", client.AnyVersion, -1<<31, 1<<31-1)
	return int32(n), err
}

// parse takes flags anywhere before a "--". They have one dash however long they are.
func (cmd *command) parse(words []string) (request, error) {
	r := request{flags: map[string]string{}}
	known := append(strings.Fields(cmd.flags), "json")
	isSwitch := func(name string) bool { return slices.Contains(known, name) }
	for i := 0; i < len(words); i++ {
		name := strings.TrimLeft(words[i], "-")
		_, notNumber := strconv.ParseFloat(words[i], 64)
		switch letters := strings.Split(name, ""); {
		case words[i] == "--":
			r.args, i = append(r.args, words[i+1:]...), len(words)
		case name == words[i] || name == "" || notNumber == nil:
			r.args = append(r.args, words[i])
		case isSwitch(name):
			r.flags[name] = ""
		case slices.Contains(known, name+"="):
			i++
			if i == len(words) {
				return r, fmt.Errorf("-%s needs a value", name)
			}
			r.flags[name] = words[i]
		case !slices.ContainsFunc(letters, func(letter string) bool { return !isSwitch(letter) }):
			for _, letter := range letters {
				r.flags[letter] = ""
			}
		default:
			return r, fmt.Errorf("unknown flag %q (put -- before data that starts with a dash)", words[i])
		}
	}
	if len(r.args) < cmd.least {
		return r, errors.New("too few arguments")
	}
	if len(r.args) > cmd.most {
		return r, errors.New("too many arguments (quote data that has spaces)")
	}
	return r, nil
}

// only returns which one of some flags is set, or "".
func (r request) only(flags ...string) (found string, err error) {
	for _, flag := range flags {
		if r.has(flag) {
			if found != "" {
				return "", fmt.Errorf("-%s and -%s exclude each other", found, flag)
			}
			found = flag
		}
	}
	return found, nil
}
