package adminsocket

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestListen(t *testing.T) {
	write := func(content string) func(*testing.T, string) {
		return func(t *testing.T, path string) { must(t, os.WriteFile(path, []byte(content), 0o600)) }
	}
	listen := func(t *testing.T, path string) *listener {
		l, err := Listen(path)
		must(t, err)
		t.Cleanup(func() { l.Close() })
		return l.(*listener)
	}
	tests := []struct {
		name, dir, wantErr string
		before             func(t *testing.T, path string)
	}{
		{name: "a new socket"},
		{name: "a path longer than an address", dir: strings.Repeat("d", 200)},
		{name: "a folder named like an abstract socket", dir: "@data"},
		{name: "the socket of a killed server is replaced", before: func(t *testing.T, path string) { must(t, listen(t, path).UnixListener.Close()) }},
		{name: "a socket that was copied as an empty file is replaced", before: write("")},
		{name: "another file is kept", before: write("x"), wantErr: "is not a socket"},
		{name: "a running server keeps its socket", before: func(t *testing.T, path string) { listen(t, path) }, wantErr: "another process listens"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			path := filepath.Join(tt.dir, "admin.sock")
			must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			if tt.before != nil {
				tt.before(t, path)
			}
			l, err := Listen(path)
			if tt.wantErr != "" {
				if _, gone := os.Lstat(path); err == nil || !strings.Contains(err.Error(), tt.wantErr) || gone != nil {
					t.Fatalf("got %v, and of the file %v; want %q", err, gone, tt.wantErr)
				}
				return
			}
			must(t, err)
			if info, err := os.Lstat(path); err != nil || info.Mode() != fs.ModeSocket|0o600 {
				t.Errorf("the file is %v, %v", info, err)
			}
			wantCaller(t, l, path)
			must(t, l.Close())
			if _, err := os.Lstat(path); err == nil {
				t.Error("the socket is left behind")
			}
		})
	}
}

func wantCaller(t *testing.T, l net.Listener, path string) {
	t.Helper()
	conn, err := Dial(t.Context(), path)
	must(t, err)
	defer conn.Close()
	accepted, err := l.Accept()
	must(t, err)
	defer accepted.Close()
	if got := accepted.RemoteAddr(); got != caller(os.Geteuid()) {
		t.Errorf("the caller is %v", got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
