package subtree

import (
	"fmt"
	"io"
	"strings"
)

// HasChanges reports whether Apply has anything to do.
func (p *Plan) HasChanges() bool { return len(p.changes) > 0 }

// Show lists at most limit lines of each kind, and then sums the plan up. It shows no data and no password hash.
func (p *Plan) Show(out io.Writer, limit int) {
	var creates, sets, acls, moves, deletes []string
	for _, c := range p.changes {
		add := func(to *[]string, wanted bool, verb, detail string) {
			if wanted {
				*to = append(*to, fmt.Sprintf("%-8s %s  %s", verb, c.Path, detail))
			}
		}
		add(&creates, c.create, "create", strings.TrimSpace(fmt.Sprintf("%d B %s", len(c.Data), c.Type)))
		add(&sets, c.setData, "set", fmt.Sprintf("%d B -> %d B", c.oldSize, len(c.Data)))
		add(&moves, c.steps > 0, "sequence", fmt.Sprintf("+%d", c.steps))
		add(&deletes, c.remove, "delete", fmt.Sprintf("%d B", c.oldSize))
		if c.setACL {
			add(&acls, true, "setAcl", fmt.Sprintf("%q -> %q", formatACL(withoutHashes(c.oldACL)), formatACL(withoutHashes(c.ACL))))
		}
	}
	var totals []string
	for _, kind := range []struct {
		lines       []string
		verb, thing string
	}{
		{creates, "create", "znode"}, {sets, "overwrite", "value"}, {acls, "set", "ACL"},
		{moves, "move", "sequence counter"}, {deletes, "delete", "znode"},
	} {
		showLines(out, "", kind.lines, limit)
		if len(kind.lines) > 0 {
			totals = append(totals, kind.verb+" "+count(len(kind.lines), kind.thing))
		}
	}
	showLines(out, "Note: ", p.notes, limit)
	showLines(out, "Warning: ", p.obstacles, limit)
	if p.ephemerals > 0 {
		fmt.Fprintf(out, "Leaves out %s: an ephemeral must be created by its own client.\n", count(p.ephemerals, "ephemeral"))
	}
	if len(totals) == 0 {
		totals = []string{"nothing to change"}
	}
	fmt.Fprintf(out, "In %s: %s; %s unchanged.\n", p.root, strings.Join(totals, ", "), count(p.unchanged, "znode"))
}

func showLines(out io.Writer, prefix string, lines []string, limit int) {
	for _, text := range lines[:min(len(lines), limit)] {
		fmt.Fprintln(out, prefix+text)
	}
	if len(lines) > limit {
		fmt.Fprintf(out, "... and %d more, which --all lists\n", len(lines)-limit)
	}
}
