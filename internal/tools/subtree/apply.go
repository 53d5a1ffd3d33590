package subtree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"rookery/client"
)

// maxStepsAtOnce keeps the txn that moves a sequence counter from holding up other clients.
const maxStepsAtOnce = 250

// Apply carries the plan out. It goes on past a znode that the server refuses, or that someone else has changed since
// the plan was made, and lists at most limit of those at the end.
func (p *Plan) Apply(ctx context.Context, out io.Writer, limit int) error {
	var levels [][]*change
	for _, c := range p.changes {
		depth := strings.Count(strings.TrimSuffix(c.Path, "/"), "/")
		levels = append(levels, make([][]*change, max(0, depth+1-len(levels)))...)
		levels[depth] = append(levels[depth], c)
	}
	err := p.byLevel(ctx, levels, p.build)
	if err == nil {
		// Children go first, since a parent must be empty to be deleted, and its new ACL may shut the importer out.
		slices.Reverse(levels)
		err = p.byLevel(ctx, levels, p.finish)
	}
	if err != nil {
		return fmt.Errorf("%w\nthe import stopped part of the way; run it again to finish it", err)
	}
	var refusals []string
	for _, c := range p.changes {
		if c.err != nil {
			refusals = append(refusals, explain(c.err))
		}
	}
	showLines(out, "Failed: ", refusals, limit)
	if len(refusals) > 0 {
		return fmt.Errorf("%s could not be changed, and the others were; run the import again to see what is left", count(len(refusals), "znode"))
	}
	return p.Incomplete()
}

// Incomplete returns an error if the plan has had to leave out a part of the file.
func (p *Plan) Incomplete() error {
	if len(p.obstacles) > 0 {
		return fmt.Errorf("the subtree may still differ from the file: see the %s above", count(len(p.obstacles), "warning"))
	}
	return nil
}

// byLevel takes a step for each change, one level of the tree after another.
func (p *Plan) byLevel(ctx context.Context, levels [][]*change, step func(context.Context, *change) error) error {
	for _, level := range levels {
		err := concurrently(ctx, len(level), func(ctx context.Context, i int) error {
			c := level[i]
			if c.err != nil && !c.hasWorkEntry {
				return nil
			}
			err := step(ctx, c)
			if isRefusal(err) {
				c.err = cmp.Or(c.err, err)
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// isRefusal reports whether err is about one znode, so that the others are still worth trying.
func isRefusal(err error) bool {
	return slices.ContainsFunc([]error{
		client.ErrNoNode, client.ErrNodeExists, client.ErrNotEmpty, client.ErrBadVersion, client.ErrNoAuth, client.ErrInvalidACL,
		client.ErrNoChildrenForEphemerals, client.ErrQuotaExceeded, client.ErrBadArguments, client.ErrUnimplemented, client.ErrTooLarge,
	}, func(refusal error) bool { return errors.Is(err, refusal) })
}

func explain(err error) string {
	switch {
	case errors.Is(err, client.ErrNodeExists), errors.Is(err, client.ErrBadVersion), errors.Is(err, client.ErrNotEmpty):
		return err.Error() + "; another client has written there since the comparison"
	case errors.Is(err, client.ErrUnimplemented):
		return err.Error() + "; a TTL node needs extendedTypesEnabled"
	}
	return err.Error()
}

// build does all that must come before a znode's children are created.
func (p *Plan) build(ctx context.Context, c *change) (err error) {
	if c.create {
		err = p.create(ctx, c)
	} else if c.setData {
		err = p.checkNotReplaced(ctx, c)
	}
	if err == nil && c.setData {
		_, err = p.client.Set(ctx, c.Path, c.Data, c.version)
	}
	if err != nil && !errors.Is(err, client.ErrBadVersion) && !errors.Is(err, client.ErrNodeExists) {
		return err
	}
	// Even if another client has come between, the children are created, and need the counter.
	return cmp.Or(p.moveSequence(ctx, c), err)
}

func (p *Plan) create(ctx context.Context, c *change) error {
	options := client.CreateOptions{ACL: c.ACL, Container: c.Type == Container, TTL: c.TTL}
	if c.needsWorkEntry {
		options.ACL = append(slices.Clone(c.ACL), p.workEntry)
	}
	_, _, err := p.client.Create(ctx, c.Path, c.Data, options)
	// A create also carries the ACL, so a value that setData once took may be too large for it.
	setLater := errors.Is(err, client.ErrTooLarge)
	if setLater {
		_, _, err = p.client.Create(ctx, c.Path, nil, options)
	}
	c.hasWorkEntry = c.needsWorkEntry && err == nil
	if err == nil && setLater {
		_, err = p.client.Set(ctx, c.Path, c.Data, 0)
	}
	if errors.Is(err, client.ErrNodeExists) && p.options.KeepExisting {
		return nil
	}
	return err
}

// moveSequence creates and deletes a child, which is the only way for a client to move the counter. Each pair is
// within one txn, so no read sees the child, and no interruption leaves it behind.
func (p *Plan) moveSequence(ctx context.Context, c *change) error {
	const pairOverhead = 128
	child := path.Join(c.Path, "rookery-import-"+p.client.SessionID().String())
	pair := []client.Op{client.CreateOp(child, nil, client.CreateOptions{}), client.DeleteOp(child, client.AnyVersion)}
	atOnce := int64(min(maxStepsAtOnce, max(1, p.options.MaxRequestBytes/(2*len(child)+pairOverhead))))
	for left := c.steps; left > 0; left -= atOnce {
		if _, err := p.client.Multi(ctx, slices.Repeat(pair, int(min(left, atOnce)))...); err != nil {
			return fmt.Errorf("moving the sequence counter of %s: %w", c.Path, err)
		}
	}
	return nil
}

// finish does what must wait for a znode's children.
func (p *Plan) finish(ctx context.Context, c *change) (err error) {
	if !c.create && (c.remove || c.setACL) {
		if err := p.checkNotReplaced(ctx, c); err != nil {
			return err
		}
	}
	if c.remove {
		err = p.client.Delete(ctx, c.Path, c.version)
	} else if c.setACL || c.hasWorkEntry {
		_, err = p.client.SetACL(ctx, c.Path, c.ACL, c.aversion)
	}
	if c.remove && errors.Is(err, client.ErrNoNode) {
		return nil
	}
	return err
}

// checkNotReplaced shows what a version cannot: a znode that is deleted and created again, perhaps while the operator
// reads the plan, starts from version 0 once more. It comes directly before each write, since the protocol cannot
// make a write depend on it.
func (p *Plan) checkNotReplaced(ctx context.Context, c *change) error {
	exists, stat, err := p.client.Exists(ctx, c.Path, nil)
	if exists && stat.Czxid != c.czxid {
		return fmt.Errorf("%q was created anew: %w", c.Path, client.ErrBadVersion)
	}
	return err
}
