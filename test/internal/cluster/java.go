//go:build linux

package cluster

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"rookery/internal/launch"
	"rookery/internal/testing/zktest"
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

// classArchive saves the classes that a running member has loaded. A JVM that maps
// them starts with about 40% less processor time, and the tests start hundreds.
var classArchive = sync.OnceValues(func() (string, error) {
	reservation, err := launch.Reserve()
	if err != nil {
		return "", err
	}
	defer reservation.Release()
	dir, member := filepath.Join(binaryDir, "archive"), reservation.Member()
	archive, configFile := filepath.Join(dir, "classes.jsa"), filepath.Join(dir, "zoo.cfg")
	settings := strings.Join([]string{
		"dataDir=" + dir, "tickTime=200", "initLimit=75", "syncLimit=50",
		"admin.enableServer=false", "standaloneEnabled=false", member.Line(1, "participant"),
	}, "\n")
	if err := errors.Join(os.Mkdir(dir, 0o755), launch.WriteMyID(dir, 1), os.WriteFile(configFile, []byte(settings), 0o644)); err != nil {
		return "", err
	}
	process, err := launch.Start(java("-XX:ArchiveClassesAtExit="+archive, "-cp", serverClasspath, plainMain, configFile), filepath.Join(dir, "log"))
	if err != nil {
		return "", fmt.Errorf("%w; test/install-peers.sh installs Java", err)
	}
	defer process.Kill()
	// If this server fails, so will the test's own, whose log is shown. A JVM ignores a missing archive.
	limit := time.AfterFunc(zktest.Patience, process.Kill)
	defer limit.Stop()
	for !process.Exited() {
		if answer, _ := zktest.FourLetter(member.ClientAddress(), "srvr"); strings.Contains(answer, "Mode: leader") {
			process.Signal(syscall.SIGTERM)
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	<-process.Done()
	return archive, nil
})

const plainMain = "org.apache.zookeeper.server.quorum.QuorumPeerMain"

func javaCommand(configFile string, flags []string, plain bool) (*exec.Cmd, error) {
	archive, err := classArchive()
	if err != nil {
		return nil, err
	}
	mainClass := plainMain
	if !plain {
		if err := compileMember(); err != nil {
			return nil, err
		}
		mainClass = "Member"
	}
	return java(slices.Concat(flags, []string{"-XX:SharedArchiveFile=" + archive, "-cp", serverClasspath + ":" + binaryDir, mainClass, configFile})...), nil
}

func java(arguments ...string) *exec.Cmd {
	return exec.Command("/usr/bin/java", slices.Concat(JVMFlags, []string{
		"-Dzookeeper.jmx.log4j.disable=true",
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"-Dorg.slf4j.simpleLogger.showShortLogName=true",
		// Java's cache serves a quota's stats node stale.
		"-Dzookeeper.maxResponseCacheSize=0",
	}, arguments)...)
}
