package cli

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

// Each script has the shell run seawall with the line so far in COMP_LINE, so completions follow the installed binary.
var completionScripts = map[string]string{
	"bash": "complete -o default -C seawall seawall",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C seawall seawall",
	"fish": "complete --command seawall --no-files --arguments '(env COMP_LINE=(commandline --cut-at-cursor --current-process) seawall)'",
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (completionCommand) Help() string {
	return `Add one of these lines to the shell's start-up file:

	eval "$(seawall completion bash)"
	eval "$(seawall completion zsh)"
	seawall completion fish | source`
}

func (c completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}

// completeAndExit returns unless a shell is asking for completions.
func completeAndExit(parser *kong.Kong) {
	kongplete.Complete(parser, kongplete.WithPredictor("file", complete.PredictFiles("*")))
}
