package control

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"seawall/internal/test/e2e"
	"seawall/internal/test/testenv"
)

func TestTheCommandLineSteersAFleetWithAMemberThatHasNoAdminPort(t *testing.T) {
	t.Parallel()
	program, redis, file := testenv.Binary(t), testenv.Redis(t), filepath.Join(t.TempDir(), "seawall.yaml")
	if err := os.WriteFile(file, []byte(inFleet+"\n"+e2e.EasilyHot+"\nbackend: "+redis.Addr+"\nadmin: "+testenv.FreeAddr(t)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	near, far := testenv.FreeAddr(t), testenv.FreeAddr(t)
	testenv.Start(t, near, program, "--config", file, "--listen", near)
	testenv.Start(t, far, program, "--config", file, "--listen", far, "--admin", "off")
	run := func(command string) string {
		out, _ := exec.CommandContext(t.Context(), program, append(words(command), "--config", file)...).CombinedOutput()
		return string(out)
	}
	expect := func(command string, wanted ...string) string {
		t.Helper()
		out := run(command)
		for _, want := range wanted {
			if !strings.Contains(out, want) {
				t.Fatalf("seawall %s printed no %q:\n%s", command, want, out)
			}
		}
		return out
	}
	rogue, probe := testenv.Dial(t, far), testenv.Dial(t, far)
	rogue.Pipeline(words("CLIENT SETNAME rogue"), words("KEYS user:*"))
	probe.Do("CLIENT", "SETNAME", "rogue")
	keepSending(t, rogue, "STRLEN report:1", "GET banner")
	testenv.Eventually(t, "the far member's hot key", func() bool { return strings.Contains(run("top --fleet"), "banner") })
	expect("clients --fleet", "Fleet of 2", "rogue 127.0.0.1", "KEYS user:* x1, dangerous")
	expect("clients", "No client")
	expect("suggest --fleet", "# Fleet of 2")

	expect("block --client rogue --dry-run", "This would block client rogue, on 2 proxies")
	expect("actions", "No action")
	id := regexp.MustCompile(`--undo (\w+)`).FindStringSubmatch(expect("block --client rogue --for 1h", "--undo "))[1]
	testenv.Eventually(t, "the block to arrive", func() bool { return probe.Do("STRLEN", "k").IsError() })
	expect("limit --per-second 10 --key banner --yes", "limit key banner to 10 a second", "In force until")
	expect("pin banner", "It declares keys", "In force until")
	expect("evict banner", "this proxy dropped: 0")
	expect("actions", id, "block client rogue", "pin key banner")
	expect("actions --undo "+id, "Undone: block client rogue")
	testenv.Eventually(t, "the undoing to arrive", func() bool { return !probe.Do("STRLEN", "k").IsError() })
	expect("block", "give a key, a client or a command")
}
