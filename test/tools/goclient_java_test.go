//go:build linux && interop

package tools

import (
	"testing"

	"rookery/test/internal/cluster"
)

func TestClientOnJava(t *testing.T) { testClient(t, cluster.Java) }

func TestClientAvoidsOlderStateOnJava(t *testing.T) { testAvoidsOlderState(t, cluster.Java) }

func TestLockThroughFaultsOnJava(t *testing.T) { testLockThroughFaults(t, cluster.Java) }

func TestStatusOfJava(t *testing.T) { testStatus(t, cluster.Java) }

func TestDataToolOnJava(t *testing.T) { testDataTool(t, cluster.Java) }

func TestToolsOverTLSOnJava(t *testing.T) { testToolsOverTLS(t, cluster.Java) }

func TestShellReadOnlyOnJava(t *testing.T) { testShellReadOnly(t, cluster.Java) }
