//go:build planted

package sim

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// plantedFault replaces one piece of text in one source file. Only the compiler sees that, through an overlay.
type plantedFault struct {
	name, file, sound, faulty string
}

var plantedFaults = []plantedFault{}

var firstViolation = regexp.MustCompile(`seed \d+: .{0,200}`)

// Each fault compiles the server once more. Run this with: go test -tags planted -run Planted -v ./test/sim
func TestPlantedFaultIsCaught(t *testing.T) {
	for _, fault := range plantedFaults {
		t.Run(fault.name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), "go", "test", "-overlay", fault.overlay(t), "-vet=off", "-count=1", "-run=^TestSimulation$", ".")
			output, err := run.CombinedOutput()
			violation := firstViolation.Find(output)
			if err == nil || violation == nil {
				t.Fatalf("no seed has caught it (error %v):\n%s", err, output)
			}
			t.Logf("%s", violation)
		})
	}
}

// overlay returns the name of a file for the -overlay flag.
func (f plantedFault) overlay(t *testing.T) string {
	original, err := filepath.Abs(filepath.Join("..", "..", f.file))
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	if count := strings.Count(string(source), f.sound); count != 1 {
		t.Fatalf("the patch no longer applies: %s has this %d times:\n%s", f.file, count, f.sound)
	}
	patched := writeFile(t, "patched.go", []byte(strings.Replace(string(source), f.sound, f.faulty, 1)))
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {original: patched}})
	if err != nil {
		t.Fatal(err)
	}
	return writeFile(t, "overlay.json", overlay)
}

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
