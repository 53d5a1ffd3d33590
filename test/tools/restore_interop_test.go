//go:build linux && interop

package tools

import (
	"testing"

	"rookery/test/internal/cluster"
)

func TestRestoreOfAJavaEnsemble(t *testing.T) { testRestoreOfAnEnsemble(t, cluster.Java) }
