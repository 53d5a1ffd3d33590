package datadir

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"rookery/internal/model/tree"
	"rookery/jute"
)

// TreeOptions choose znodes.
type TreeOptions struct {
	View
	// At is the zxid of the state, or Newest.
	At   jute.Zxid
	Root string
	// Depth is how far below Root znodes are listed.
	Depth int
}

func (s *Source) treeAt(options TreeOptions) (*tree.Tree, error) {
	rebuilt, err := s.stateAt(options.At)
	if err != nil {
		return nil, err
	}
	if !path.IsAbs(options.Root) || rebuilt.Tree().Find([]byte(options.Root)) == 0 {
		return nil, fmt.Errorf("there is no znode %q", options.Root)
	}
	return rebuilt.Tree(), nil
}

// children returns the paths of a znode's children, sorted.
func children(t *tree.Tree, parent string, id tree.NodeID) []string {
	d := jute.NewDecoder(t.AppendChildren(nil, id))
	paths := make([]string, d.Count())
	for i := range paths {
		paths[i] = strings.TrimSuffix(parent, "/") + "/" + string(d.Buffer())
	}
	slices.Sort(paths)
	return paths
}

type nodeRow struct {
	Path    string `json:"path"`
	Bytes   int32  `json:"bytes"`
	Version int32  `json:"version"`
	Mzxid   string `json:"mzxid"`
	Owner   string `json:"ephemeralOwner,omitempty"`
	value
}

const nodeColumns = "%8v %8v %14s  %s"

func (r nodeRow) String() string {
	text := fmt.Sprintf(nodeColumns, r.Bytes, r.Version, r.Mzxid, r.Path)
	if r.Owner != "" {
		text += " (ephemeral of " + r.Owner + ")"
	}
	return text + r.suffix()
}

// Tree prints znodes, one to a line, parents first.
func (s *Source) Tree(out io.Writer, options TreeOptions) error {
	t, err := s.treeAt(options)
	if err != nil {
		return err
	}
	if !options.JSON {
		fmt.Fprintf(out, nodeColumns+"\n", "BYTES", "VERSION", "MZXID", "PATH")
	}
	var visit func(p string, depth int) error
	visit = func(p string, depth int) error {
		var stat jute.Stat
		id := t.Find([]byte(p))
		t.Stat(id, &stat)
		row := nodeRow{Path: p, Bytes: stat.DataLength, Version: stat.Version, Mzxid: stat.Mzxid.String(), value: options.value(t.Data(id))}
		if stat.EphemeralOwner != 0 {
			row.Owner = stat.EphemeralOwner.String()
		}
		if err := cmp.Or(s.ctx.Err(), options.print(out, row)); err != nil || depth == options.Depth {
			return err
		}
		for _, child := range children(t, p, id) {
			if err := visit(child, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return visit(options.Root, 0)
}

// LargestOptions choose subtrees. Those deeper than Depth count, and are not listed.
type LargestOptions struct {
	TreeOptions
	Count int
	// ByZnodes ranks by the number of znodes, and not by bytes of data.
	ByZnodes bool
}

type subtreeRow struct {
	Path   string `json:"path"`
	Bytes  int    `json:"bytes"`
	Znodes int    `json:"znodes"`
}

const subtreeColumns = "%14v %10v  %s"

func (r subtreeRow) String() string { return fmt.Sprintf(subtreeColumns, r.Bytes, r.Znodes, r.Path) }

// Largest prints the largest subtrees, largest first.
func (s *Source) Largest(out io.Writer, options LargestOptions) error {
	t, err := s.treeAt(options.TreeOptions)
	if err != nil {
		return err
	}
	larger := func(a, b subtreeRow) int {
		if options.ByZnodes {
			return cmp.Or(b.Znodes-a.Znodes, b.Bytes-a.Bytes, cmp.Compare(a.Path, b.Path))
		}
		return cmp.Or(b.Bytes-a.Bytes, b.Znodes-a.Znodes, cmp.Compare(a.Path, b.Path))
	}
	var top []subtreeRow
	trim := func() {
		slices.SortFunc(top, larger)
		top = top[:min(len(top), options.Count)]
	}
	var measure func(p string, depth int) subtreeRow
	measure = func(p string, depth int) subtreeRow {
		id := t.Find([]byte(p))
		total := subtreeRow{Path: p, Bytes: len(t.Data(id)), Znodes: 1}
		for _, child := range children(t, p, id) {
			below := measure(child, depth+1)
			total.Bytes, total.Znodes = total.Bytes+below.Bytes, total.Znodes+below.Znodes
		}
		if depth <= options.Depth {
			top = append(top, total)
			if len(top)/2 > options.Count {
				trim()
			}
		}
		return total
	}
	measure(options.Root, 0)
	trim()
	if !options.JSON {
		fmt.Fprintf(out, subtreeColumns+"\n", "BYTES", "ZNODES", "PATH")
	}
	for _, row := range top {
		if err := options.print(out, row); err != nil {
			return err
		}
	}
	return nil
}
