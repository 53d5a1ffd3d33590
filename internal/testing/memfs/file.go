package memfs

import (
	"io"
	"io/fs"
	"maps"
	"syscall"
	"unsafe"

	"rookery/internal/disk/vfs"
)

// sector is never changed once it is in an image, so images can share it.
type sector [vfs.SectorSize]byte

// image is a sparse file. Every byte past size is zero.
type image struct {
	sectors map[int64]*sector
	size    int64
}

func (im image) clone() image {
	sectors := make(map[int64]*sector, len(im.sectors))
	maps.Copy(sectors, im.sectors)
	return image{sectors: sectors, size: im.size}
}

// copyOf returns a sector that the caller may change.
func (im image) copyOf(index int64) *sector {
	var s sector
	if old := im.sectors[index]; old != nil {
		s = *old
	}
	return &s
}

func (im *image) resize(size int64) {
	if size < im.size {
		maps.DeleteFunc(im.sectors, func(index int64, _ *sector) bool { return index*vfs.SectorSize >= size })
		if index := size / vfs.SectorSize; im.sectors[index] != nil {
			s := im.copyOf(index)
			clear(s[size%vfs.SectorSize:])
			im.sectors[index] = s
		}
	}
	im.size = size
}

// content is a file as readers see it and as the disk holds it.
type content struct {
	live, synced image
	dirty        map[int64]struct{}
	floor        int64 // The least size since the last sync.
}

func newContent(synced image) content {
	return content{live: synced.clone(), synced: synced.clone(), dirty: map[int64]struct{}{}, floor: synced.size}
}

type file struct {
	fs                         *FS
	node                       *node
	path                       string
	writable, closed, uncached bool
}

// locked runs do on the file's content.
func (f *file) locked(op string, do func(*content) error) error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if f.closed {
		return pathError(op, f.path, fs.ErrClosed)
	}
	return pathError(op, f.path, do(&f.node.content))
}

func (f *file) modify(kind Kind, do func(*content) error) error {
	if !f.writable {
		return pathError(string(kind), f.path, syscall.EBADF)
	}
	if err := f.fs.announce(kind, f.path); err != nil {
		return err
	}
	return f.locked(string(kind), do)
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.locked("read", func(c *content) error {
		want := int(max(0, min(int64(len(p)), c.live.size-offset)))
		var hole sector
		for n < want {
			at := offset + int64(n)
			s := c.live.sectors[at/vfs.SectorSize]
			if s == nil {
				s = &hole
			}
			n += copy(p[n:want], s[at%vfs.SectorSize:])
		}
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// WriteOut can only fail: a power cut may keep any unsynced sector already.
func (f *file) WriteOut() error { return f.fs.announce(WriteOut, f.path) }

// BypassCache makes the file as strict about alignment as a real one.
func (f *file) BypassCache() { f.uncached = true }

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	if f.uncached && (uintptr(unsafe.Pointer(unsafe.SliceData(p)))|uintptr(len(p))|uintptr(offset))%vfs.BlockSize != 0 {
		return 0, pathError(string(Write), f.path, syscall.EINVAL)
	}
	err = f.modify(Write, func(c *content) error {
		space, limited := f.fs.spaceOf(f.path)
		free := space.Free
		for n < len(p) {
			at := offset + int64(n)
			index := at / vfs.SectorSize
			if limited && c.live.sectors[index] == nil {
				free -= vfs.SectorSize
				if free < 0 {
					return syscall.ENOSPC
				}
			}
			s := c.live.copyOf(index)
			n += copy(s[at%vfs.SectorSize:], p[n:])
			c.live.sectors[index], c.dirty[index] = s, struct{}{}
			c.live.size = max(c.live.size, offset+int64(n))
		}
		return nil
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.modify(Truncate, func(c *content) error {
		c.live.resize(size)
		c.floor = min(c.floor, size)
		maps.DeleteFunc(c.dirty, func(index int64, _ struct{}) bool { return c.live.sectors[index] == nil })
		return nil
	})
}

func (f *file) Sync() error {
	failure := f.fs.announce(Sync, f.path)
	err := f.locked(string(Sync), func(c *content) error {
		if failure == nil {
			c.synced.resize(c.floor)
			for index := range c.dirty {
				c.synced.sectors[index] = c.live.sectors[index]
			}
			c.synced.size, c.floor = c.live.size, c.live.size
		}
		clear(c.dirty)
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}

func (f *file) Size() (size int64, err error) {
	err = f.locked("stat", func(c *content) error {
		size = c.live.size
		return nil
	})
	return size, err
}

func (f *file) SkipHole(offset int64) int64 {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	next := f.node.live.size
	for index := range f.node.live.sectors {
		if index >= offset/vfs.SectorSize {
			next = min(next, index*vfs.SectorSize)
		}
	}
	return max(next, offset)
}

func (f *file) Close() error {
	return f.locked("close", func(*content) error {
		f.closed = true
		return nil
	})
}
