package memfs_test

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"rookery/internal/disk/vfs"
	"rookery/internal/testing/memfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write fills one sector with each byte of letters.
func write(f vfs.File, letters string) error {
	for i, letter := range letters {
		if _, err := f.WriteAt([]byte(strings.Repeat(string(letter), vfs.SectorSize)), int64(i)*vfs.SectorSize); err != nil {
			return err
		}
	}
	return nil
}

// describe lists each file with one letter for each sector, and a dot for zeros.
func describe(t *testing.T, fs *memfs.FS) string {
	names, err := fs.List("/")
	must(t, err)
	for i, name := range names {
		f, err := fs.Open(name)
		must(t, err)
		data, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
		must(t, err)
		names[i] += "="
		for sector := range slices.Chunk(data, vfs.SectorSize) {
			names[i] += string(max(sector[0], '.'))
		}
	}
	return strings.Join(names, " ")
}

func TestWhatAPowerCutCanLeave(t *testing.T) {
	tests := []struct {
		name string
		then func(*memfs.FS, vfs.File) error // Starts from the durable file f=a.
		want []string
	}{
		{"unsynced sectors in any order", func(_ *memfs.FS, f vfs.File) error { return write(f, "bc") },
			[]string{"f=a", "f=a.", "f=ac", "f=b", "f=b.", "f=bc"}},
		{"synced sectors", func(_ *memfs.FS, f vfs.File) error { return errors.Join(write(f, "bc"), f.Sync()) }, []string{"f=bc"}},
		{"unsynced cut", func(_ *memfs.FS, f vfs.File) error { return f.Truncate(0) }, []string{"f=", "f=a"}},
		{"unsynced rename", func(fs *memfs.FS, _ vfs.File) error { return fs.Rename("f", "g") }, []string{"f=a", "g=a"}},
		{"directory changes in any order", func(fs *memfs.FS, _ vfs.File) error {
			g, err := fs.Create("g")
			return errors.Join(err, write(g, "b"), g.Sync(), fs.Remove("f"))
		}, []string{"", "f=a", "f=a g=b", "g=b"}},
		{"a second sync does not make up for a failed one", func(fs *memfs.FS, f vfs.File) error {
			err := write(f, "b")
			fs.SetHook(func(memfs.Op) error { return syscall.EIO })
			if !errors.Is(f.Sync(), syscall.EIO) {
				return errors.New("the sync did not fail")
			}
			fs.SetHook(nil)
			return errors.Join(err, f.Sync())
		}, []string{"f=a"}},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			fs := memfs.New()
			f, err := fs.Create("/f")
			must(t, errors.Join(err, write(f, "a"), f.Sync(), fs.SyncDir("/"), tt.then(fs, f)))
			killed := fs.Clone()
			if got, want := describe(t, killed), describe(t, fs); got != want {
				t.Errorf("a clone reads %q, want %q", got, want)
			}
			outcomes := map[string]bool{}
			for seed := range uint64(400) {
				outcome := describe(t, fs.Crash(seed))
				if again := describe(t, killed.Crash(seed)); again != outcome {
					t.Fatalf("seed %d gave %q, then %q", seed, outcome, again)
				}
				outcomes[outcome] = true
			}
			if got := slices.Sorted(maps.Keys(outcomes)); !slices.Equal(got, tt.want) {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}

func TestFullDisk(t *testing.T) {
	fs := memfs.New()
	fs.SetCapacity(2 * vfs.SectorSize)
	f, err := fs.Create("f")
	must(t, err)
	if err := write(f, "abc"); !errors.Is(err, syscall.ENOSPC) || describe(t, fs) != "f=ab" {
		t.Errorf("got %v and %q", err, describe(t, fs))
	}
	must(t, f.Truncate(0))
	must(t, write(f, "de"))
}

func TestLock(t *testing.T) {
	fs := memfs.New()
	held, err := fs.Lock("/")
	must(t, err)
	if _, err := fs.Lock("/"); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("second lock: got %v", err)
	}
	_, err = fs.Clone().Lock("/")
	must(t, errors.Join(err, held.Close()))
	_, err = fs.Lock("/")
	must(t, err)
}

func TestOneSeedAlwaysLeavesTheSameDisk(t *testing.T) {
	fs := memfs.New()
	for i := range 12 {
		file, err := fs.Create(strconv.Itoa(i))
		must(t, err)
		must(t, write(file, "abcdefghijkl"))
	}
	for seed := range uint64(16) {
		if first, second := describe(t, fs.Crash(seed)), describe(t, fs.Clone().Crash(seed)); first != second {
			t.Errorf("with seed %d, one power cut left\n%s and another\n%s", seed, first, second)
		}
	}
}
