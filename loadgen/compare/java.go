package compare

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The flags with which Java ZooKeeper does best.
const (
	javaFlags = "-Dzookeeper.nio.numWorkerThreads=0 -Dzookeeper.globalOutstandingLimit=10000 " +
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
	javaMemoryFlags   = "-Xms32m -Xmn16m -XX:MinHeapFreeRatio=10"
	javaFailoverFlags = "-Dzookeeper.fastleader.minNotificationInterval=20"
	javaTLSFlags      = "-Dzookeeper.serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory"
	javaWatchFlags    = "-Dzookeeper.watchManagerName=org.apache.zookeeper.server.watch.WatchManagerOptimized -XX:+PrintClassHistogram"
	// javaQuickFlags keep three JVMs within the memory that a quick comparison may take.
	javaQuickFlags = "-Xmx384m"
)

// jarFolders are where distributions keep the server and its libraries: Apache's releases old and new,
// a build of its source, Kafka, Confluent and Cloudera.
var jarFolders = []string{".", "lib", "zookeeper-server/target", "zookeeper-server/target/lib", "build", "build/lib", "libs", "share/java/kafka", "jars"}

// serverJar matches zookeeper.jar and zookeeper-3.9.3.jar, and not zookeeper-jute-3.9.3.jar.
var serverJar = regexp.MustCompile(`^zookeeper(-\d.*)?\.jar$`)

// resolveClasspath takes a classpath or the folder of a distribution. Servers run in their own directories, so it returns absolute paths.
func resolveClasspath(given string) (string, error) {
	entries := filepath.SplitList(given)
	for i, entry := range entries {
		_, err := os.Stat(entry)
		if found, _ := filepath.Glob(entry); err != nil && len(found) == 0 { // A bad pattern matches nothing.
			return "", errors.New(entry + " does not exist; install Debian's zookeeper package, or name another with java@FOLDER or java@CLASSPATH")
		}
		entries[i], err = filepath.Abs(entry)
		if err != nil {
			return "", err
		}
	}
	if len(entries) == 1 && isFolder(entries[0]) && !isFolder(filepath.Join(entries[0], "org", "apache", "zookeeper")) {
		return distributionClasspath(entries[0])
	}
	return strings.Join(entries, string(filepath.ListSeparator)), nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// distributionClasspath leaves out the distribution's conf folder, whose settings would have it log far more than errors.
func distributionClasspath(home string) (string, error) {
	var entries []string
	hasServer := false
	for _, name := range jarFolders {
		folder := filepath.Join(home, name)
		files, _ := os.ReadDir(folder) // A distribution has only some of them.
		if slices.ContainsFunc(files, func(f os.DirEntry) bool { return strings.HasSuffix(f.Name(), ".jar") }) {
			entries = append(entries, filepath.Join(folder, "*"))
		}
		hasServer = hasServer || slices.ContainsFunc(files, func(f os.DirEntry) bool { return serverJar.MatchString(f.Name()) })
	}
	if !hasServer {
		return "", fmt.Errorf("%s has no zookeeper jar, in itself or in %s; name the folder of a binary release, such as apache-zookeeper-3.9.3-bin",
			home, strings.Join(jarFolders[1:], ", "))
	}
	return strings.Join(entries, string(filepath.ListSeparator)), nil
}

// quietLogging has, for each logger that a distribution may bring, the file that makes it log only errors.
// Without one, Logback logs every request, which would slow Java many times over. Log4j 2 needs none.
var quietLogging = map[string]string{
	"logback.xml": `<configuration><appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%p %m%n</pattern></encoder></appender>` +
		`<root level="ERROR"><appender-ref ref="out"/></root></configuration>`,
	"log4j.properties": "log4j.rootLogger=ERROR, out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\nlog4j.appender.out.layout=org.apache.log4j.SimpleLayout\n",
}

// writeQuietLogging returns a new folder for the front of a classpath.
func writeQuietLogging(parent string) (folder string, err error) {
	parent, err = filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	folder, err = os.MkdirTemp(parent, "rookery-bench-logging-")
	if err != nil {
		return "", err
	}
	for name, text := range quietLogging {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	return folder, err
}
