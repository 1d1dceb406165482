package service

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"mvdan.cc/sh/v3/syntax"

	"github.com/afk/afk/bot/text"
)

const exampleCommand = "`11211: memcached -p 11211`"

var (
	portPrefixPattern = text.NewLazyRegexp(`^(\d+)(?:\s*:\s*|\s+|$)`)
	// An image such as postgres:18, the rest of a port mapping, or a YAML key or list item.
	containerSyntaxPattern = text.NewLazyRegexp(`^(?:[\w./-]+:[\w.-]+$|\d+(?:/tcp)?(?:\s|$)|[\w-]+:(?:\s|$)|-\s)`)
)

// ParseCommands parses the entries of the `services` option. Each is a shell command,
// after an optional `PORT:` that names the port on which the server listens once it is ready.
func ParseCommands(entries []string) (services []Service, err error) {
	for i, entry := range entries {
		s, err := parseCommand(strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(entry, "\uFEFF"), "\r\n", "\n")))
		if err == nil && s.Port != 0 && findByPort(services, s.Port) != nil {
			err = fmt.Errorf("repeats port %d", s.Port)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d %w", i+1, err)
		}
		services = append(services, s)
	}
	return services, nil
}

func parseCommand(entry string) (s Service, err error) {
	s = Service{Script: entry, StopSignal: syscall.SIGTERM}
	if prefix := portPrefixPattern().FindStringSubmatch(entry); prefix != nil {
		s.Script = entry[len(prefix[0]):]
		if s.Port, err = strconv.Atoi(prefix[1]); err != nil || s.Port < minPort || s.Port > maxPort {
			return s, fmt.Errorf("has port %.10s; expected %d to %d", prefix[1], minPort, maxPort)
		}
	}
	s.Name = text.Truncate(text.CollapseWhitespace(s.Script), 60)
	return s, validateScript(s.Script)
}

func validateScript(script string) error {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	program, _, _ := strings.Cut(script, " ")
	switch {
	case err != nil:
		return fmt.Errorf("is not a shell command (%w)", err)
	case len(file.Stmts) == 0 || containerSyntaxPattern().MatchString(script):
		return errors.New("must be a port and the command that runs a server, such as " + exampleCommand)
	case file.Stmts[len(file.Stmts)-1].Background:
		return errors.New("must run in the foreground; remove the final `&`")
	case slices.Contains([]string{"docker", "docker-compose", "podman", "sudo", "systemctl", "service"}, program):
		return fmt.Errorf("uses %s, which cannot run in the sandbox; run the server itself, such as %s", program, exampleCommand)
	}
	return nil
}
