//go:build linux

package cluster

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
)

// JVMFlags start a JVM quickly. Java digests paths in its default charset,
// which must therefore be UTF-8 whatever the locale.
var JVMFlags = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m", "-Dfile.encoding=UTF-8"}

// serverClasspath adds what Debian's manifest omits: a logger, and jars for TLS between servers and for the AdminServer.
const serverClasspath = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar:" +
	"/usr/share/java/servlet-api.jar:/usr/share/java/jetty9-util-ajax.jar"

//go:embed testdata/Member.java
var memberSource []byte

var compileMember = sync.OnceValue(func() error {
	source := filepath.Join(binaryDir, "Member.java")
	if err := os.WriteFile(source, memberSource, 0o644); err != nil {
		return err
	}
	if out, err := exec.Command("/usr/bin/javac", "-J-XX:TieredStopAtLevel=1", "-cp", serverClasspath, source).CombinedOutput(); err != nil {
		return fmt.Errorf("javac: %w\n%s", err, out)
	}
	return nil
})

func javaCommand(configFile string, flags []string, plain bool) (*exec.Cmd, error) {
	mainClass := "org.apache.zookeeper.server.quorum.QuorumPeerMain"
	if !plain {
		if err := compileMember(); err != nil {
			return nil, err
		}
		mainClass = "Member"
	}
	return exec.Command("/usr/bin/java", slices.Concat(JVMFlags, flags, []string{
		"-Dzookeeper.jmx.log4j.disable=true",
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-Dorg.slf4j.simpleLogger.showShortLogName=true",
		// Java's cache serves a quota's stats node stale.
		"-Dzookeeper.maxResponseCacheSize=0",
		"-cp", serverClasspath + ":" + binaryDir,
		mainClass, configFile,
	})...), nil
}
