package memfs

import (
	"maps"
	"math/rand/v2"
	"slices"

	"rookery/internal/disk/vfs"
)

// Crash returns what the disk would hold if the power were cut now. The seed
// decides what survives of the unsynced state: none of it when seed%4 is 0, all
// of it when seed%4 is 1, and otherwise a random part. The result has no hook,
// locks or capacity, and m carries on unchanged.
func (m *FS) Crash(seed uint64) *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	cut := powerCut{random: rand.New(rand.NewPCG(seed, 0)), survival: [...]float64{0, 1, 0.5, 0.85}[seed%4]}
	return &FS{root: cut.node(m.root)}
}

type powerCut struct {
	random   *rand.Rand
	survival float64
}

func (p powerCut) survives() bool { return p.random.Float64() < p.survival }

func (p powerCut) node(n *node) *node {
	if n.entries == nil {
		return &node{content: newContent(p.image(&n.content))}
	}
	entries := maps.Clone(n.syncedEntries)
	for _, c := range n.changes {
		if p.survives() {
			c.apply(entries)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entries[name] = p.node(entries[name])
	}
	return &node{entries: entries, syncedEntries: maps.Clone(entries)}
}

func (p powerCut) image(c *content) image {
	if c.floor < c.synced.size && !p.survives() {
		return c.synced // Cutting a file is atomic, and later writes depend on it.
	}
	im := c.synced.clone()
	im.resize(c.floor)
	im.size = c.live.size
	for _, index := range slices.Sorted(maps.Keys(c.dirty)) {
		if p.survives() {
			im.sectors[index] = c.live.sectors[index]
		}
	}
	if !p.survives() {
		size := c.floor
		if p.survives() {
			size = max(size, p.random.Int64N(c.live.size/vfs.SectorSize+1)*vfs.SectorSize)
		}
		im.resize(size)
	}
	return im
}

// Clone returns what the next process would find if this one were killed now:
// everything is readable, and what was unsynced is still unsynced. The result
// has no hook, locks or capacity.
func (m *FS) Clone() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &FS{root: copies{}.node(m.root)}
}

// copies maps each node to its copy, so a node with two names stays one node.
type copies map[*node]*node

func (done copies) node(n *node) *node {
	if n == nil || done[n] != nil {
		return done[n]
	}
	twin := &node{
		content:       content{live: n.live.clone(), synced: n.synced.clone(), dirty: maps.Clone(n.dirty), floor: n.floor},
		entries:       done.entries(n.entries),
		syncedEntries: done.entries(n.syncedEntries),
	}
	for _, c := range n.changes {
		c.node = done.node(c.node)
		twin.changes = append(twin.changes, c)
	}
	done[n] = twin
	return twin
}

func (done copies) entries(entries map[string]*node) map[string]*node {
	twins := maps.Clone(entries)
	for name, n := range twins {
		twins[name] = done.node(n)
	}
	return twins
}
