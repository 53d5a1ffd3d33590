package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/peterh/liner"
)

// completionWait keeps Tab from hanging while the server is away.
const completionWait = 2 * time.Second

// RunPrompt reads commands from the process's terminal until quit or Ctrl-D.
// Lines are kept in historyFile, except those that log in.
func (s *Shell) RunPrompt(ctx context.Context, historyFile string) error {
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	editor.SetWordCompleter(func(text string, cursor int) (string, []string, string) {
		runes := []rune(text)
		head, choices := s.complete(ctx, string(runes[:cursor]))
		return head, choices, string(runes[cursor:])
	})
	history, err := openHistory(historyFile, editor)
	if err != nil {
		s.warn("History will not be kept: %v", err)
	}
	defer history.Close()

	s.warn("Connected to %s as session %v. Tab completes; help lists the commands.", s.client.Server(), s.client.SessionID())
	for !s.quit {
		prompt := s.prompt()
		text, err := await(ctx, func() (string, error) { return editor.Prompt(prompt) })
		switch {
		case errors.Is(err, liner.ErrPromptAborted):
			continue
		case errors.Is(err, io.EOF):
			s.warn("")
			return nil
		case err != nil:
			return err
		}
		if isMemorable(text) {
			editor.AppendHistory(text)
			_, _ = fmt.Fprintln(history, text) // A full disk is no reason to refuse the command.
		}
		if err := s.runLine(ctx, text); err != nil {
			s.warn("%v", err)
		}
	}
	return nil
}

// isMemorable leaves out lines longer than liner can read back.
func isMemorable(text string) bool {
	const longest = 4000
	return strings.TrimSpace(text) != "" && len(text) < longest && !holdsSecret(text)
}

// openHistory loads a file and cuts it to what the editor keeps. Lines are
// then appended one by one, so that several shells can share it.
func openHistory(name string, editor *liner.State) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	count, err := editor.ReadHistory(file)
	if err == nil && count > 2*liner.HistoryLimit {
		err = os.Truncate(name, 0)
		if err == nil {
			_, err = editor.WriteHistory(file)
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (s *Shell) prompt() string {
	switch {
	case s.client == nil || s.client.Err() != nil:
		return "(no session)> "
	case s.client.Server() == "":
		return "(reconnecting)> "
	}
	return s.client.Server() + "> "
}

// complete returns the text before the word being typed, and what that word may become.
func (s *Shell) complete(ctx context.Context, typed string) (head string, choices []string) {
	start := strings.LastIndexAny(typed, blanks) + 1
	for _, quote := range []string{`"`, "'"} {
		if strings.Count(typed, quote)%2 == 1 {
			start = strings.LastIndex(typed, quote)
		}
	}
	head, word := typed[:start], strings.TrimLeft(typed[start:], `"'`)
	if strings.TrimSpace(head) == "" {
		for _, name := range Names() {
			if strings.HasPrefix(strings.ToLower(name), strings.ToLower(word)) {
				choices = append(choices, name+" ")
			}
		}
		return head, choices
	}
	choices = s.completePath(ctx, word)
	// Either all candidates are quoted or none is, so that they keep a common prefix.
	if start < len(typed)-len(word) || slices.ContainsFunc(choices, func(p string) bool { return strings.Contains(p, " ") }) {
		for i, choice := range choices {
			choices[i] = `"` + choice
			if !strings.HasSuffix(choice, "/") {
				choices[i] += `"`
			}
		}
	}
	return head, choices
}

// completePath adds a slash to a path that is whole and has children.
func (s *Shell) completePath(ctx context.Context, word string) (paths []string) {
	if word == "" {
		word = "/"
	}
	if s.client == nil || !path.IsAbs(word) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, completionWait)
	defer cancel()
	dir, start := path.Split(word)
	names, _, _ := s.client.Children(ctx, path.Clean(dir), nil)
	for _, name := range names {
		// The editor prints these itself, unescaped.
		if strings.HasPrefix(name, start) && !strings.ContainsFunc(name, unicode.IsControl) {
			paths = append(paths, dir+name)
		}
	}
	if len(paths) == 1 && paths[0] == word {
		if _, stat, _ := s.client.Exists(ctx, word, nil); stat.NumChildren > 0 {
			paths[0] += "/"
		}
	}
	slices.Sort(paths)
	return paths
}
