//go:build interop

package auth

import (
	"encoding/hex"
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestJavaAgreesOnSubjects(t *testing.T) {
	var questions, want strings.Builder
	for spelling, name := range subjectSpellings {
		fmt.Fprintln(&questions, "spell", hex.EncodeToString(subject(t, name...)))
		fmt.Fprintln(&want, spelling)
	}
	for id, valid := range x509IDs {
		fmt.Fprintln(&questions, "check", id)
		fmt.Fprintln(&want, id, valid)
	}
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "testdata/Subjects.java")
	java.Stdin = strings.NewReader(questions.String())
	if got, err := java.CombinedOutput(); err != nil || string(got) != want.String() {
		t.Errorf("Java says (%v):\n%s\nwant:\n%s", err, got, &want)
	}
}
