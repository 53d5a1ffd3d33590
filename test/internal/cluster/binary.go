//go:build linux

// Package cluster runs Rookery and Java ZooKeeper servers as child processes of
// a test, on loopback.
//
// Every process ends with its test, or with the test binary if that dies first.
// A test fails if a server exits unasked or logs a data race or a digest
// mismatch, and a failed test shows the end of each log.
//
// An ensemble's members have 1, 2 and 8 reactors in turn, since no result may
// depend on the count. ROOKERY_TEST_REACTORS gives them all the same.
//
// Each test package builds the server for itself, unless ROOKERY_TEST_BINARY names
// a build of this checkout. The Makefile sets it, to build once for all of them.
//
// With ROOKERY_TEST_SUBJECT=java, Java runs wherever a test asks for Rookery.
// If a test then fails too, the test is probably wrong. With release in place of
// java, the last release runs, which shows that a test catches one of its faults.
package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var binaryDir string

// Main runs a package's tests and removes the binary that they shared. Call it from TestMain.
func Main(m *testing.M) {
	var err error
	binaryDir, err = os.MkdirTemp("", "rookery-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// RaceDetector reports whether the tests, and therefore Rookery, are built with -race.
func RaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var rookeryBinary = sync.OnceValues(func() (string, error) {
	if err := touchSources(); err != nil {
		return "", err
	}
	if path := os.Getenv("ROOKERY_TEST_BINARY"); path != "" {
		return path, nil
	}
	path := filepath.Join(binaryDir, "rookery")
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", RaceDetector()), "-o", path, "rookery/cmd/rookery")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
})

// touchSources makes `go test` count the server's source among this test's
// inputs. It cannot see what a child process reads, and would reuse a cached pass.
func touchSources() error {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("go list: %w", err)
	}
	return filepath.WalkDir(strings.TrimSpace(string(out)), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git":
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") || entry.Name() == "go.mod":
			_, err = os.Stat(path)
		}
		return err
	})
}

// Kind is an implementation of ZooKeeper.
type Kind string

// The implementations.
const (
	Rookery Kind = "rookery"
	Java    Kind = "java"
	// Release is the last release of Rookery: the binary that ROOKERY_TEST_RELEASE names.
	Release Kind = "release"
)

// Other returns the other implementation.
func (k Kind) Other() Kind {
	if k == Java {
		return Rookery
	}
	return Java
}

func binaryOf(kind Kind) (string, error) {
	if kind != Release {
		return rookeryBinary()
	}
	if binary := os.Getenv("ROOKERY_TEST_RELEASE"); binary != "" {
		return binary, nil
	}
	return "", errors.New("ROOKERY_TEST_RELEASE names no binary; make test-upgrade builds one")
}

func command(kind Kind, configFile string, properties []string, plainJava bool) (*exec.Cmd, error) {
	var flags []string
	for _, property := range properties {
		flags = append(flags, "-D"+property)
	}
	if kind == Java {
		return javaCommand(configFile, flags, plainJava)
	}
	binary, err := binaryOf(kind)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, "serve", configFile)
	// Tests measure the server's memory, so it does not inherit their GOGC.
	cmd.Env = append(os.Environ(), "GOGC=", "JVMFLAGS=", "SERVER_JVMFLAGS="+strings.Join(flags, " "), "GORACE=atexit_sleep_ms=0")
	return cmd, nil
}

// Binary returns the path of the rookery command, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := rookeryBinary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}
