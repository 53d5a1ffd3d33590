//go:build linux && interop

package tools

import (
	"os/exec"
	"testing"

	"rookery/test/internal/cluster"
)

func TestASubtreeDeletedUnderLoadComesBackOnJava(t *testing.T) {
	testASubtreeDeletedUnderLoadComesBack(t, cluster.Java)
}

func TestEveryKindOfZnodeIsImportedOnJava(t *testing.T) {
	testEveryKindOfZnodeIsImported(t, cluster.Java)
}

func TestRestoreOfJavaToAMoment(t *testing.T) { testRestoreToAMoment(t, cluster.Java) }

func TestTwoOfThreeJavaMembersAreDestroyed(t *testing.T) { testTwoOfThreeAreDestroyed(t, cluster.Java) }

func TestKazooReturnsToARestoredEnsemble(t *testing.T) {
	testClientsReturn(t, func(t *testing.T, servers, path string) {
		cluster.StartProcess(t, exec.Command("/usr/bin/python3", "testdata/kazoo_register.py", servers, path))
	})
}
