package dryrun

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rookery/internal/disk/vfs"
)

func content(files vfs.FS, path string) string {
	f, err := files.Open(path)
	if err != nil {
		return outcome(err)
	}
	defer f.Close()
	all, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
	return fmt.Sprint(string(all), " ", err)
}

func outcome(err error) string {
	return fmt.Sprint(err == nil, errors.Is(err, fs.ErrExist), errors.Is(err, fs.ErrNotExist))
}

func write(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestChangesLookRealAndReachNoFile(t *testing.T) {
	const seed = 1
	names, large := []string{"a", "b", "log.1", "sub/c"}, strings.Repeat("data", smallFile)+"\x00\x00"
	untouched, changed, dry := t.TempDir(), t.TempDir(), New()
	defer dry.Close()
	for _, dir := range []string{untouched, changed} {
		write(t, filepath.Join(dir, "a"), "small\x00")
		write(t, filepath.Join(dir, "log.1"), large)
	}
	step := func(files vfs.FS, dir string, random *rand.Rand) string {
		path, other := filepath.Join(dir, names[random.IntN(len(names))]), filepath.Join(dir, names[random.IntN(len(names))])
		var err error
		var f vfs.File
		switch choice := random.IntN(40); {
		case choice == 0:
			err = files.Mkdir(filepath.Join(dir, "sub"))
		case choice == 1:
			err = files.Remove(path)
		case choice < 5:
			err = files.Rename(path, other)
		case choice < 10:
			f, err = files.Create(path)
		default:
			f, err = files.OpenWrite(path)
		}
		if f != nil {
			if random.IntN(4) == 0 {
				err = f.Truncate(random.Int64N(3 * smallFile))
			} else {
				_, err = f.WriteAt([]byte(strings.Repeat("x", 1+random.IntN(900))), random.Int64N(3*smallFile))
			}
			f.Close()
		}
		listed, _ := files.List(dir)
		return fmt.Sprint(outcome(err), listed, content(files, path), content(files, other))
	}
	first, second := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 0))
	for i := range 500 {
		if got, want := step(dry, untouched, first), step(vfs.OS{}, changed, second); got != want {
			t.Fatalf("seed %d, step %d: got %.200q, want %.200q", seed, i, got, want)
		}
	}
	listed, _ := vfs.OS{}.List(untouched)
	if fmt.Sprint(listed) != "[a log.1]" || content(vfs.OS{}, filepath.Join(untouched, "log.1")) != large+" <nil>" {
		t.Errorf("the real files have changed: %v", listed)
	}
}

func TestWhatARunningServerWritesLaterStaysHidden(t *testing.T) {
	dir, dry, zeros := t.TempDir(), New(), strings.Repeat("\x00", 2*smallFile)
	defer dry.Close()
	mark, log := filepath.Join(dir, "synced"), filepath.Join(dir, "log.1")
	write(t, mark, "1")
	write(t, log, "first"+zeros)
	look := func() string {
		names, err := dry.List(dir)
		return fmt.Sprint(names, err, content(dry, log))
	}
	before := look()
	write(t, mark, "2")
	write(t, log, "firstsecond"+zeros)
	write(t, filepath.Join(dir, "log.3"), "third")
	if look() != before || content(dry, mark) != "1 <nil>" {
		t.Errorf("it shows %.80q and the mark %s", look(), content(dry, mark))
	}
}
