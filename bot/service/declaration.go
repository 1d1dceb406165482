package service

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/shell"
)

type portMapping struct{ host, container int }

// listPortMappings parses [[ADDRESS:]HOST:]CONTAINER[/tcp]. Where Docker would pick a random host port, it uses the container's.
func (d Declaration) listPortMappings() (mappings []portMapping) {
	for _, entry := range d.Ports {
		parts := strings.Split(":"+strings.TrimSuffix(strings.TrimSpace(entry), "/tcp"), ":")
		container, containerErr := strconv.Atoi(parts[len(parts)-1])
		host, hostErr := strconv.Atoi(cmp.Or(parts[len(parts)-2], "0"))
		if containerErr == nil && hostErr == nil && container > 0 {
			mappings = append(mappings, portMapping{cmp.Or(host, container), container})
		}
	}
	return mappings
}

// parseImage returns the last component of the image's name, and the major version in its tag.
func (d Declaration) parseImage() (name, majorVersion string) {
	reference, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(d.Image)), "@")
	name, tag, _ := strings.Cut(path.Base(reference), ":")
	return name, tag[:len(tag)-len(strings.TrimLeft(tag, "0123456789"))]
}

// buildEnv returns Env and the variables that Options sets.
func (d Declaration) buildEnv() map[string]string {
	env := map[string]string{}
	words, _ := shell.Fields(d.Options, func(string) string { return "" }) // Docker reports invalid options
	for i, word := range words {
		entry, isVariable := strings.CutPrefix(word, "--env=")
		if name, value, ok := strings.Cut(entry, "="); ok && (isVariable || i > 0 && (words[i-1] == "-e" || words[i-1] == "--env")) {
			env[name] = value
		}
	}
	maps.Copy(env, d.Env)
	return env
}

func (d Declaration) buildService(ports []portMapping, host Host) (Service, error) {
	name, majorVersion := d.parseImage()
	kind, isKnown := serverKinds[name]
	if !isKnown {
		return Service{}, fmt.Errorf("afk has no built-in server for the image %s; give its command in `services`", d.Image)
	}
	if len(ports) == 0 {
		return Service{}, errors.New("it publishes no port, so only a job in a container can reach it, by name")
	}
	port := ports[max(0, slices.IndexFunc(ports, func(p portMapping) bool { return p.container == kind.defaultPort }))].host
	if port < minPort || port > maxPort {
		return Service{}, fmt.Errorf("its port %d is not from %d to %d", port, minPort, maxPort)
	}
	program := kind.findProgram(majorVersion, host)
	if program == "" {
		return Service{}, fmt.Errorf("%s is not installed; install it in a step before afk", path.Base(kind.programs[0]))
	}
	s := kind.configure(d.Image, d.buildEnv())
	s.Name, s.Job, s.Port = d.Name, d.Job, port
	s.Env["server"], s.Env["port"] = program, strconv.Itoa(port)
	return s, nil
}
