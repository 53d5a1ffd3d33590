package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"rookery/client"
)

const (
	defaultBatch = 1000
	anyDepth     = math.MaxInt32
)

type node struct {
	path     string
	children []*node // Sorted.
	err      error   // Why they could not be listed.
}

// readSubtree returns the znodes down to a depth, level by level, and so the
// root first. It passes over znodes that vanish meanwhile. With znodes that it
// may not list, it returns the rest and the first refusal.
func (s *Shell) readSubtree(ctx context.Context, root string, depth int64) (all []*node, refusal error) {
	all = []*node{{path: root}}
	for level := all; len(level) > 0 && depth > 0; depth-- {
		var next []*node
		for batch := range slices.Chunk(level, defaultBatch) {
			ops := make([]client.Op, len(batch))
			for i, n := range batch {
				ops[i] = client.ChildrenOp(n.path)
			}
			results, _ := s.client.Pipeline(ctx, ops...)
			for i, n := range batch {
				n.err = results[i].Err
				switch {
				case n.err == nil:
				case n.path != root && errors.Is(n.err, client.ErrNoNode):
				case n.path != root && errors.Is(n.err, client.ErrNoAuth):
					refusal = cmp.Or(refusal, n.err)
				default:
					return nil, n.err
				}
				for _, name := range slices.Sorted(slices.Values(results[i].Children)) {
					n.children = append(n.children, &node{path: path.Join(n.path, name)})
				}
				next = append(next, n.children...)
			}
		}
		all, level = append(all, next...), next
	}
	return all, refusal
}

// listSubtree keeps zkCli's order: a znode's children, then what is below each.
func listSubtree(ctx context.Context, s *Shell, r request) (output, error) {
	all, err := s.readSubtree(ctx, r.args[0], anyDepth)
	if all == nil {
		return output{}, err
	}
	paths := []string{all[0].path}
	var visit func(*node)
	visit = func(n *node) {
		for _, child := range n.children {
			paths = append(paths, child.path)
		}
		for _, child := range n.children {
			visit(child)
		}
	}
	visit(all[0])
	if watcher := s.oneShot(r); watcher != nil {
		for _, p := range paths {
			if _, _, watchErr := s.client.Children(ctx, p, watcher); !errors.Is(watchErr, client.ErrNoNode) {
				err = cmp.Or(err, watchErr)
			}
		}
	}
	return lines(paths).with("paths", paths), err
}

func drawTree(ctx context.Context, s *Shell, r request) (output, error) {
	depth, err := r.number("d", anyDepth, 1, anyDepth)
	if err != nil {
		return output{}, err
	}
	all, err := s.readSubtree(ctx, r.arg(0, "/"), depth)
	if all == nil {
		return output{}, err
	}
	rows, paths := []string{all[0].path}, []string{all[0].path}
	var draw func(n *node, indent string)
	draw = func(n *node, indent string) {
		for i, child := range n.children {
			branch, below := "├── ", "│   "
			if i == len(n.children)-1 {
				branch, below = "└── ", "    "
			}
			row := indent + branch + path.Base(child.path)
			if errors.Is(child.err, client.ErrNoAuth) {
				row += "  [no permission to list]"
			}
			rows, paths = append(rows, row), append(paths, child.path)
			draw(child, indent+below)
		}
	}
	draw(all[0], "")
	return lines(rows).with("paths", paths), err
}

func deleteAll(ctx context.Context, s *Shell, r request) (output, error) {
	size, err := r.number("b", defaultBatch, 1, math.MaxInt32)
	if err != nil {
		return output{}, err
	}
	root := r.args[0]
	_, chroot, _ := strings.Cut(s.Servers, "/")
	if strings.TrimSpace(chroot) == "" && (root == "/" || root == "/zookeeper") {
		return output{}, fmt.Errorf("%q cannot be deleted; nothing below it was touched", root)
	}
	all, err := s.readSubtree(ctx, root, anyDepth)
	if err != nil {
		return output{}, err
	}
	slices.Reverse(all)
	for batch := range slices.Chunk(all, int(size)) {
		ops := make([]client.Op, len(batch))
		for i, n := range batch {
			ops[i] = client.DeleteOp(n.path, client.AnyVersion)
		}
		results, _ := s.client.Pipeline(ctx, ops...)
		for _, result := range results {
			if result.Err != nil && !errors.Is(result.Err, client.ErrNoNode) {
				return output{}, result.Err
			}
		}
	}
	return output{}.with("deleted", len(all)), nil
}
