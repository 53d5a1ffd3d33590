//go:build linux

package tools

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"rookery/internal/config"
	"rookery/internal/testing/tlstest"
	"rookery/internal/testing/zktest"
	"rookery/test/internal/cluster"
)

// container stands in for the image: its scripts, the binary and one environment.
type container struct {
	t   *testing.T
	env []string
	cfg string
}

func newContainer(t *testing.T, env ...string) container {
	conf, data := t.TempDir(), t.TempDir()
	scripts, err := filepath.Abs("../../deploy/docker")
	must(t, err)
	env = append([]string{"PATH=" + filepath.Dir(cluster.Binary(t)) + ":" + scripts + ":" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}, env...)
	return container{t, append(env, "ZOO_CONF_DIR="+conf, "ZOO_DATA_DIR="+data, "ZOO_DATA_LOG_DIR="+data), filepath.Join(conf, "zoo.cfg")}
}

func (c container) command(line string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", line)
	cmd.Env = c.env
	return cmd
}

func (c container) run(line string) outcome { return capture(c.t, c.command(line), "") }

func (c container) start() *cluster.Process {
	process := cluster.StartProcess(c.t, c.command("exec entrypoint.sh"))
	zktest.WaitFor(c.t, "the health check to pass", func() bool {
		if process.Exited() {
			c.t.Fatal(process.Output())
		}
		return c.run("healthcheck.sh --alive").status == 0
	})
	return process
}

func TestContainerLeavesFlagsInForceAndChecksItsHealth(t *testing.T) {
	t.Parallel()
	place := cluster.NewServer(t, cluster.Config{})
	c := newContainer(t, "ZOO_SERVERS="+place.Line(1, "participant"), "JVMFLAGS=-Dzookeeper.4lw.commands.whitelist=ruok -Dzookeeper.admin.enableServer=false")
	process := c.start()
	answer, err := zktest.FourLetter(place.Addr, "ruok")
	must(t, err)
	equal(t, answer, "imok")
	equal(t, strings.Contains(process.Output(), "AdminServer"), false)
	settings, err := config.Read(c.cfg, nil, nil)
	must(t, err)
	equal(t, settings.NeverPurge, false)
	c.run("healthcheck.sh --timeout 1m").want(t, 0, "standalone", "3.9.5-rookery-0.")
	process.Kill()
	c.run("healthcheck.sh --alive").want(t, 1, "does not answer")
}

func TestContainerWithoutAQuorumIsAliveAndNotServing(t *testing.T) {
	t.Parallel()
	own, absent := cluster.NewServer(t, cluster.Config{}), cluster.NewServer(t, cluster.Config{})
	c := newContainer(t, "ZOO_SERVERS="+own.Line(1, "participant")+" "+absent.Line(2, "participant"), "ZOO_ADMINSERVER_ENABLED=false")
	c.start()
	c.run("healthcheck.sh --timeout 1m").want(t, 1, "no quorum")
}

func TestContainerWithOnlyASecurePortChecksItsHealth(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"its own certificate is trusted": 0, "it is not": 1} {
		t.Run(name, func(t *testing.T) {
			signer := tlstest.NewAuthority(t)
			trusted := map[int]*tlstest.Authority{0: signer, 1: tlstest.NewAuthority(t)}[status]
			extra := fmt.Sprint("secureClientPortAddress=127.0.0.1 secureClientPort=", cluster.SparePort(t))
			for key, value := range trusted.Settings(t, "ssl.", signer.Issue(t, "zk1", "zk1")) {
				extra += " " + key + "=" + value
			}
			c := newContainer(t, "ZOO_SERVERS=server.1=127.0.0.1:1:2", "ZOO_ADMINSERVER_ENABLED=false", "ZOO_CFG_EXTRA="+extra)
			c.start()
			c.run("healthcheck.sh --timeout 1m").want(t, status)
		})
	}
}

type namedPort struct {
	Name          string
	Port          int
	ContainerPort int `yaml:"containerPort"`
}

// manifest is the parts of a Service or a StatefulSet that are checked.
type manifest struct {
	Kind string
	Spec struct {
		ClusterIP string `yaml:"clusterIP"`
		Ports     []namedPort
		Template  struct {
			Spec struct {
				Security   map[string]any `yaml:"securityContext"`
				Containers []struct {
					Command  []string
					Env      []struct{ Name, Value string }
					Ports    []namedPort
					Security map[string]any `yaml:"securityContext"`
				}
			}
		}
	}
}

func TestKubernetesPodsAreRestrictedAndServeMetrics(t *testing.T) {
	t.Parallel()
	file, err := os.Open("../../deploy/kubernetes/rookery.yaml")
	must(t, err)
	defer file.Close()
	var peers, set manifest
	for decoder := yaml.NewDecoder(file); set.Kind == ""; {
		var m manifest
		must(t, decoder.Decode(&m))
		if m.Kind == "StatefulSet" {
			set = m
		} else if m.Spec.ClusterIP == "None" {
			peers = m
		}
	}
	pod, main := set.Spec.Template.Spec, set.Spec.Template.Spec.Containers[0]
	equal(t, fmt.Sprint(pod.Security["runAsNonRoot"], pod.Security["seccompProfile"]), "true map[type:RuntimeDefault]")
	equal(t, fmt.Sprint(main.Security["allowPrivilegeEscalation"], main.Security["capabilities"]), "false map[drop:[ALL]]")

	// The pod's command runs with a rookery that does nothing, so that its ports stay closed.
	idle := t.TempDir()
	must(t, os.WriteFile(filepath.Join(idle, "rookery"), nil, 0o700))
	var env []string
	for _, variable := range main.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	c := newContainer(t, append(env, "POD=rookery-1")...)
	c.run("PATH="+idle+":$PATH; "+main.Command[2]).want(t, 0)
	settings, err := config.Read(c.cfg, nil, nil)
	must(t, err)
	equal(t, fmt.Sprint(settings.ServerID, settings.NeverPurge), "2 false")
	for _, ports := range [][]namedPort{main.Ports, peers.Spec.Ports} {
		exposed := map[string]int{}
		for _, port := range ports {
			exposed[port.Name] = port.Port + port.ContainerPort
		}
		equal(t, fmt.Sprint("0.0.0.0:", exposed["metrics"]), settings.Metrics.Address)
	}
}
