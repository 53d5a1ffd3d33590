// Package layout checks the rules of the source that no linter knows.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inspect visits every node of every Go file below dir, and reports what visit objects to.
func inspect(t *testing.T, dir string, visit func(path string, node ast.Node) (objection string)) {
	t.Helper()
	files, seen := token.NewFileSet(), 0
	err := filepath.WalkDir(filepath.Join("../..", dir), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		seen++
		for node := range ast.Preorder(file) {
			if objection := visit(filepath.ToSlash(path), node); objection != "" {
				t.Errorf("%v: %s", files.Position(node.Pos()), objection)
			}
		}
		return nil
	})
	if err != nil || seen == 0 {
		t.Fatalf("read %d files in %s: %v", seen, dir, err)
	}
}

func TestAHeaderOnlyDeclaresWhatItTests(t *testing.T) {
	inspect(t, ".", func(_ string, node ast.Node) string {
		var first ast.Stmt
		switch node := node.(type) {
		case *ast.IfStmt:
			first = node.Init
		case *ast.SwitchStmt:
			first = node.Init
		case *ast.TypeSwitchStmt:
			first = node.Init
		}
		if assignment, ok := first.(*ast.AssignStmt); first == nil || ok && assignment.Tok == token.DEFINE {
			return ""
		}
		return "a step that changes something stands on its own line"
	})
}

// The driver is held to this too, since it must go through its scheduler for the simulator to run it.
func TestThePipelineStartsNoGoroutineAndReadsNoClock(t *testing.T) {
	clocks := []string{"Now", "Since", "Until", "Sleep", "After", "AfterFunc", "Tick", "NewTimer", "NewTicker"}
	inspect(t, "pipeline", func(path string, node ast.Node) string {
		if strings.HasSuffix(path, "_test.go") {
			return ""
		}
		isStage := strings.Count(strings.TrimPrefix(path, "../../pipeline/"), "/") > 0
		switch node := node.(type) {
		case *ast.GoStmt, *ast.ChanType, *ast.SelectStmt:
			return "goroutines and waits belong to the scheduler"
		case *ast.SelectorExpr:
			switch from, _ := node.X.(*ast.Ident); {
			case from == nil:
			case from.Name == "time" && slices.Contains(clocks, node.Sel.Name):
				return "the time comes from the scheduler"
			case from.Name == "scheduler" && isStage && node.Sel.Name != "Instant" && node.Sel.Name != "Never":
				return "a stage is told the time, and leaves waiting and waking to the driver"
			}
		}
		return ""
	})
}
