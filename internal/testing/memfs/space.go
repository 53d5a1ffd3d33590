package memfs

import (
	"hash/crc32"
	"path/filepath"

	"rookery/internal/disk/vfs"
)

// SetCapacity makes a write stop with ENOSPC where it would take Used above
// bytes. A negative value lifts the limit.
func (m *FS) SetCapacity(bytes int64) { m.SetCapacityOf("/", bytes) }

// SetCapacityOf is SetCapacity for one directory, as if it were a volume. Such directories must not nest.
func (m *FS) SetCapacityOf(dir string, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.volumes == nil {
		m.volumes = map[string]int64{}
	}
	m.volumes[dir] = bytes
	if bytes < 0 {
		delete(m.volumes, dir)
	}
}

// Space implements vfs.FS. Without a limit, Total is 0.
func (m *FS) Space(dir string) (space vfs.Space, err error) {
	err = m.inDir(dir, func(*node) error {
		space, _ = m.spaceOf(dir)
		return nil
	})
	return space, pathError("statfs", dir, err)
}

func (m *FS) spaceOf(path string) (space vfs.Space, limited bool) {
	for dir := filepath.Join("/", path); ; dir = filepath.Dir(dir) {
		if capacity, found := m.volumes[filepath.ToSlash(dir)]; found {
			return vfs.Space{Volume: uint64(crc32.ChecksumIEEE([]byte(dir))), Total: capacity, Free: max(0, capacity-m.find(dir).used())}, true
		}
		if dir == filepath.Dir(dir) {
			return vfs.Space{}, false
		}
	}
}
