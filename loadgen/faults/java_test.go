//go:build interop && linux

package faults_test

import (
	"testing"

	"rookery/loadgen/results"
)

func TestVerifyThroughJavaLeaderKills(t *testing.T) {
	verifyThroughLeaderKills(t, results.Target{JavaClasspath: "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar"})
}
