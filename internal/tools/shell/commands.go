package shell

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

type command struct {
	name, usage, summary string
	// flags are separated by spaces. One that takes a value ends in "=".
	flags string
	// least and most bound the number of other arguments.
	least, most int
	// offline commands need no session.
	offline bool
	// run may return a partial output with its error, if the output has fields.
	run func(context.Context, *Shell, request) (output, error)
}

// commands is a function because help and redo, which are in it, use it.
func commands() []command {
	return []command{
		{"ls", "[-s] [-w] [-R] PATH", "list children; -s adds the stat, -w watches, -R recurses", "s w R", 1, 1, false, list},
		{"tree", "[-d DEPTH] [PATH]", "draw a subtree", "d=", 0, 1, false, drawTree},
		{"get", "[-s] [-w] [-b|-x] PATH", "print data; -b as base64, -x as a hex dump", "s w b x", 1, 1, false, get},
		{"stat", "[-w] PATH", "print metadata", "w", 1, 1, false, stat},
		{"create", "[-s] [-e] [-c] [-t MS] PATH [DATA] [ACL]", "create; sequential, ephemeral, container, with a TTL", "s e c t=", 1, 3, false, create},
		{"set", "[-s] [-v VERSION] [-b] PATH DATA", "replace data; -b takes base64", "s v= b", 2, 2, false, set},
		{"delete", "[-v VERSION] PATH", "delete a znode without children", "v=", 1, 1, false, deleteOne},
		{"deleteall", "[-b BATCH] PATH", "delete a subtree", "b=", 1, 1, false, deleteAll},
		{"sync", "PATH", "let the server catch up with its leader", "", 1, 1, false, syncPath},
		{"getAllChildrenNumber", "PATH", "count descendants", "", 1, 1, false, countDescendants},
		{"getEphemerals", "[PREFIX]", "list this session's ephemerals", "", 0, 1, false, listEphemerals},
		{"addWatch", "[-m MODE] PATH", "watch for good: PERSISTENT, or by default PERSISTENT_RECURSIVE", "m=", 1, 1, false, addWatch},
		{"removewatches", "[-c|-d|-p|-r|-a] PATH", "remove child, data, persistent, recursive or all watches", "c d p r a l", 1, 1, false, removeWatches},
		{"printwatches", "[on|off]", "show or hide events", "", 0, 1, true, printWatches},
		{"getAcl", "[-s] PATH", "print the ACL", "s", 1, 1, false, getACL},
		{"setAcl", "[-s] [-v VERSION] [-R] PATH ACL", "replace the ACL with SCHEME:ID:cdrwa,...", "s v= R", 2, 2, false, setACL},
		{"addauth", "SCHEME [CREDENTIALS]", "log in, as in: addauth digest ann:secret", "", 1, 2, false, addAuth},
		{"whoami", "", "list this session's identities", "", 0, 0, false, whoAmI},
		{"setquota", "-n|-b|-N|-B LIMIT PATH", "limit znodes or bytes; capitals are hard limits", "n= b= N= B=", 1, 1, false, setQuota},
		{"listquota", "PATH", "print a quota and its use", "", 1, 1, false, listQuota},
		{"delquota", "[-n|-b|-N|-B] PATH", "lift one limit, or the whole quota", "n b N B", 1, 1, false, deleteQuota},
		{"config", "[-c] [-w] [-s]", "print the membership; -c as a connect string", "c w s", 0, 0, false, showConfig},
		{"reconfig", "[-s] [-v VERSION] CHANGE", "-add LINES and -remove IDS, or -members LINES, or -file FILE", "s v= add= remove= members= file=", 0, 0, false, reconfig},
		{"connect", "[HOST:PORT]", "open a new session", "", 0, 1, true, reconnect},
		{"close", "", "end the session", "", 0, 0, true, closeSession},
		{"history", "", "list recent commands", "", 0, 0, true, showHistory},
		{"redo", "NUMBER", "repeat one of them", "", 1, 1, true, redo},
		{"version", "", "print the shell's version", "", 0, 0, true, showVersion},
		{"help", "", "list the commands", "", 0, 0, true, showHelp},
		{"quit", "", "leave, as does exit or Ctrl-D", "", 0, 0, true, quit},
	}
}

func findCommand(name string) *command {
	if name == "exit" {
		name = "quit"
	}
	for _, cmd := range commands() {
		if strings.EqualFold(cmd.name, name) {
			return &cmd
		}
	}
	return nil
}

// Help lists the commands.
func Help() string {
	var b strings.Builder
	for _, cmd := range commands() {
		fmt.Fprintf(&b, "  %-48s %s\n", cmd.name+" "+cmd.usage, cmd.summary)
	}
	return b.String()
}

// Names returns the names of the commands.
func Names() (names []string) {
	for _, cmd := range commands() {
		names = append(names, cmd.name)
	}
	return names
}

func showHelp(context.Context, *Shell, request) (output, error) {
	return output{text: Help()}.with("commands", Names()), nil
}

func showVersion(_ context.Context, s *Shell, _ request) (output, error) {
	return line("%s", s.Version).with("version", s.Version), nil
}

func quit(_ context.Context, s *Shell, _ request) (output, error) {
	s.quit = true
	return output{}, nil
}

func closeSession(_ context.Context, s *Shell, _ request) (output, error) { return output{}, s.Close() }

func reconnect(ctx context.Context, s *Shell, r request) (output, error) {
	if err := s.Close(); err != nil {
		s.warn("%v", err)
	}
	return output{}, s.connect(ctx, r.arg(0, s.Servers))
}

func showHistory(_ context.Context, s *Shell, _ request) (output, error) {
	const shown = 20
	var numbered []string
	for i := max(0, len(s.history)-shown); i < len(s.history); i++ {
		numbered = append(numbered, fmt.Sprintf("%d - %s", s.forgotten+i, s.history[i]))
	}
	return lines(numbered).with("history", numbered), nil
}

func redo(ctx context.Context, s *Shell, r request) (output, error) {
	number, err := strconv.Atoi(r.args[0])
	number -= s.forgotten
	if err != nil || number < 0 || number >= len(s.history) {
		return output{}, fmt.Errorf("history has no command %q", r.args[0])
	}
	return output{repeated: true}, s.runLine(ctx, s.history[number])
}

func printWatches(_ context.Context, s *Shell, r request) (output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r.arg(0, "") {
	case "":
		return line("printwatches is %s", map[bool]string{false: "on", true: "off"}[s.muted]).with("printwatches", !s.muted), nil
	case "on", "off":
		s.muted = r.args[0] == "off"
		return output{}, nil
	}
	return output{}, errors.New("want on or off")
}
