package subtree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"

	"rookery/client"
	"rookery/jute"
)

// Options say how far an import goes. By default it creates the missing znodes, and gives the others the file's data and ACLs.
type Options struct {
	// KeepExisting leaves the data and the ACL of a znode that exists.
	KeepExisting bool
	// Prune deletes the znodes that the file lacks, except ephemerals and their ancestors.
	Prune bool
	// MaxSequenceSteps bounds how far one parent's sequence counter is moved, beyond a step for each child created.
	// A step is a create and a delete.
	MaxSequenceSteps int64
	// MaxRequestBytes is the servers' jute.maxbuffer.
	MaxRequestBytes int
	// LoggedIn says that the client has a digest or SASL login.
	LoggedIn bool
}

// Plan is the difference between a file and a live subtree. It keeps no state on the server or on disk, so a plan made
// after an interrupted import is just what that import left undone.
type Plan struct {
	options Options
	client  *client.Client
	root    string
	// changes has each parent before its children.
	changes []*change
	// workEntry is set if a change has needsWorkEntry.
	workEntry client.ACL

	unchanged, ephemerals int
	// notes say where the result will differ from the file, and obstacles where that makes the import incomplete.
	notes, obstacles []string
}

// change is what is to be done to one znode.
type change struct {
	// Znode is the file's. For a delete it has only a Path.
	*Znode
	create, setData, setACL, remove bool
	// needsWorkEntry creates the znode with an entry for the importer in its ACL. hasWorkEntry is true once it has one.
	needsWorkEntry, hasWorkEntry bool
	// steps moves the sequence counter, so that it is at least the file's once the children have been created.
	steps int64
	// identity is that of the live znode. A write is refused if that has changed since.
	identity
	// oldSize and oldACL are for the operator.
	oldSize int
	oldACL  []client.ACL
	// err is the server's first refusal. After it, the znode only loses its work entry.
	err error
}

// difference is what a plan needs to know of a live znode, without its data.
type difference struct {
	*liveZnode
	sameData bool
	size     int
	// skipped marks a znode of the file that the import leaves out, with all below it.
	skipped bool
	// creations counts the children that the import will create.
	creations int64
	// numbered is true if the name ends in one of its parent's sequence numbers. nextFree follows the highest such
	// number among its children.
	numbered bool
	nextFree int64
}

// Compare reads the live subtree, and changes nothing.
func Compare(ctx context.Context, c *client.Client, f *File, options Options) (*Plan, error) {
	p := &Plan{options: options, client: c, root: f.Root()}
	if slices.ContainsFunc(f.znodes, func(z Znode) bool { return isWithin(z.Path, systemPath) }) {
		return nil, fmt.Errorf("%s belongs to the servers, and cannot be imported; use the shell's setquota and reconfig", systemPath)
	}
	if err := c.Sync(ctx, p.root); err != nil {
		return nil, err
	}
	live, err := p.readCounterparts(ctx, f)
	if err != nil {
		return nil, err
	}
	p.chooseZnodes(f, live)
	for i := range f.znodes {
		if !live[i].skipped {
			err = p.planZnode(&f.znodes[i], &live[i])
		}
		if err != nil {
			return nil, err
		}
	}
	if err := p.planDeletes(ctx, f, live); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.changes, func(c *change) bool { return c.needsWorkEntry }) {
		p.workEntry, err = workEntry(ctx, c, options.LoggedIn)
	}
	return p, err
}

// readCounterparts reads the live znode for each of the file's.
func (p *Plan) readCounterparts(ctx context.Context, f *File) ([]difference, error) {
	live := make([]difference, len(f.znodes))
	read := func(ctx context.Context, i int) error {
		z, err := readLive(ctx, p.client, f.znodes[i].Path, p.options.Prune)
		if err != nil {
			return err
		}
		wanted := f.znodes[i].Data
		live[i] = difference{liveZnode: z, size: len(z.Data), sameData: bytes.Equal(z.Data, wanted) && (z.Data == nil) == (wanted == nil)}
		z.Data = nil
		return nil
	}
	if err := concurrently(ctx, len(live), read); err != nil || !live[0].missing {
		return live, err
	}
	// The file does not say what ACL an ancestor should have.
	parent := path.Dir(p.root)
	exists, _, err := p.client.Exists(ctx, parent, nil)
	if errors.Is(err, client.ErrNoAuth) { // Java 3.9 lets only a reader ask.
		return live, nil
	}
	if err == nil && !exists {
		err = fmt.Errorf("the parent %s does not exist; export from further up, or create it first", parent)
	}
	return live, err
}

// numberOf returns the sequence number with which a path ends, if it has one.
func numberOf(path string) (int64, bool) {
	const digits = 10
	number, err := strconv.ParseUint(path[max(0, len(path)-digits):], 10, 63)
	return int64(number), err == nil
}

// chooseZnodes decides which of the file's znodes take part, and tells each parent about its children.
func (p *Plan) chooseZnodes(f *File, live []difference) {
	for i := range f.znodes {
		z, found, parent, counter := &f.znodes[i], &live[i], new(difference), int64(0)
		if i > 0 {
			above := f.index[path.Dir(z.Path)]
			parent, counter = &live[above], f.znodes[above].Sequence
		}
		found.skipped = true
		switch {
		case z.Type == Ephemeral:
			p.ephemerals++
		case parent.skipped:
		case found.Type == Ephemeral:
			p.obstacles = append(p.obstacles, z.Path+" is a session's ephemeral now, so it and all below it are left out")
		default:
			found.skipped = false
			if number, ok := numberOf(z.Path); ok && number < counter { // A higher one is something else, such as a time.
				found.numbered, parent.nextFree = true, max(parent.nextFree, number+1)
			}
			if found.missing {
				parent.creations++
			}
		}
	}
}

func (p *Plan) planZnode(z *Znode, live *difference) error {
	if live.unreadable {
		p.obstacles = append(p.obstacles, z.Path+" exists, and its ACL does not let this client read it, so it is not compared")
		return nil
	}
	c := &change{Znode: z, create: live.missing, identity: live.identity, oldSize: live.size, oldACL: live.ACL}
	if !live.missing {
		sameACL := slices.Equal(live.ACL, z.ACL) || slices.Equal(live.ACL, withoutHashes(z.ACL))
		c.setData = !live.sameData && !p.options.KeepExisting
		c.hasWorkEntry = hasWorkEntry(live.ACL, z.ACL)
		c.setACL = c.hasWorkEntry || (!sameACL && !p.options.KeepExisting)
	}
	if live.numbered && !live.missing && !live.sameData {
		p.notes = append(p.notes, z.Path+" has other data now, and may be a new znode that has taken the old one's number; --to can put the old one elsewhere")
	}
	// The creates move the counter too. But it must be past the children's numbers before those, or another client's
	// sequential create could take one of their names.
	c.steps = max(0, max(z.Sequence-live.creations, live.nextFree)-live.Sequence)
	if c.steps-live.creations > p.options.MaxSequenceSteps {
		if live.nextFree > live.Sequence {
			return fmt.Errorf("the sequence counter of %s must move by %d, or new children would sort before the old ones and later take their names; "+
				`allow that many writes with --max-sequence-steps, or accept it by removing "sequence" from the znode's line`, z.Path, c.steps)
		}
		p.notes = append(p.notes, fmt.Sprintf("the sequence counter of %s stays %d below the file's, since that is past --max-sequence-steps", z.Path, c.steps))
		c.steps = 0
	}
	c.needsWorkEntry = c.create && (live.creations > 0 || c.steps > 0) && !letsAnyoneFill(z.ACL)
	if size := setSize(z); (c.create || c.setData) && size > p.options.MaxRequestBytes {
		return fmt.Errorf("%s needs a request of %d bytes, and the limit is %d; give --max-request-bytes the servers' jute.maxbuffer", z.Path, size, p.options.MaxRequestBytes)
	}
	if c.create || c.setData || c.setACL || c.steps > 0 {
		p.changes = append(p.changes, c)
	} else {
		p.unchanged++
	}
	return nil
}

// setSize is the length of the setData request for z: a header, the path, the data and a version.
func setSize(z *Znode) int { return 8 + len(jute.AppendString(nil, z.Path)) + 4 + len(z.Data) + 4 }

// planDeletes finds the live znodes that the file lacks. Their children are known only with Prune.
func (p *Plan) planDeletes(ctx context.Context, f *File, live []difference) error {
	var strangers []string
	for _, parent := range live {
		for _, child := range parent.childPaths {
			if _, inFile := f.index[child]; !inFile && !parent.skipped {
				strangers = append(strangers, child)
			}
		}
	}
	var deletes []*change
	stays := map[string]bool{}
	err := walkLive(ctx, p.client, strangers, func(z *liveZnode) error {
		if z.unreadable {
			p.obstacles = append(p.obstacles, z.Path+" is not in the file, and its ACL does not let this client read it, so it is not deleted")
		}
		for above := z.Path; (z.unreadable || z.Type == Ephemeral) && !stays[above]; above = path.Dir(above) {
			stays[above] = true
		}
		deletes = append(deletes, &change{Znode: &Znode{Path: z.Path}, remove: true, identity: z.identity, oldSize: len(z.Data)})
		return nil
	})
	found := len(deletes)
	deletes = slices.DeleteFunc(deletes, func(c *change) bool { return stays[c.Path] })
	if kept := found - len(deletes); kept > 0 {
		p.notes = append(p.notes, "--prune keeps "+count(kept, "znode")+" that the file lacks: ephemerals, what cannot be read, and their parents")
	}
	p.changes = append(p.changes, deletes...)
	return err
}
