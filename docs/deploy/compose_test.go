//go:build alltests

package deploy_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"seawall/conf"
	"seawall/internal/test/testenv"
)

func TestTheComposeFileIsValidAndItsPartsFit(t *testing.T) {
	t.Chdir("compose")
	t.Setenv("REDIS_PASSWORD", "secret")
	// Neither needs a Docker engine or a running server.
	for _, check := range []*exec.Cmd{
		exec.Command(testenv.Program(t, "docker-compose", "docker-compose"), "--file", "compose.yaml", "config", "--quiet"),
		exec.Command(testenv.Program(t, "promtool", "prometheus"), "check", "config", "--syntax-only", "prometheus.yml"),
	} {
		if output, err := check.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", check, err, output)
		}
	}

	var compose struct {
		Services map[string]struct {
			Environment    map[string]string
			Ports, Volumes []string
		}
	}
	if err := yaml.Unmarshal(read(t, "compose.yaml"), &compose); err != nil {
		t.Fatal(err)
	}
	for name, service := range compose.Services {
		for _, volume := range service.Volumes {
			// Docker would mount an empty directory in the place of a missing file.
			source, _, _ := strings.Cut(volume, ":")
			if _, err := os.Stat(source); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s is open to other hosts on %s", name, port)
			}
		}
	}

	var settings conf.Sources
	for name, value := range compose.Services["seawall"].Environment {
		settings.Environ = append(settings.Environ, name+"="+os.ExpandEnv(value))
	}
	if cfg, err := settings.Load(); err != nil || len(cfg.Warnings) > 0 || cfg.Backend.Password != "secret" {
		t.Errorf("Seawall's variables gave %+v, %v", cfg, err)
	}
}
