// Package service runs servers, such as databases, next to the commands of a sandbox instance.
//
// Resolve turns CI's service containers and the `services` option into Services.
// No process outlives a sandbox command, so Supervise starts and stops them around each one.
package service

import (
	"fmt"
	"maps"
	"slices"
	"syscall"
)

const minPort, maxPort = 1024, 65535

// Service is a server that runs in the foreground, with its data in its working directory.
type Service struct {
	Name string
	Job  string // the CI job that declares it; "" if it is from the `services` option
	Port int    // on loopback; 0 if unknown

	Script     string            // for bash
	Env        map[string]string // replaces the command's environment, unless nil
	ReadyText  string            // logged once the server accepts clients, which may be after it opens Port
	StopSignal syscall.Signal
}

// Declaration is a service container of a CI job.
type Declaration struct {
	Job, Name, Image, Options string
	Env                       map[string]string
	Ports                     []string // in Docker's syntax
}

// Unavailable is a declared service that afk cannot start. The checks that need it are left to CI.
type Unavailable struct{ Job, Name, Reason string }

// Host describes the machine that runs the services.
type Host struct {
	// LookPath returns the path of a program, or "". See NewPathLookup.
	LookPath func(pattern string) string
	// ForwardedPorts is the `allow-ports` option. The host's server on such a port replaces a declared service.
	ForwardedPorts []int
}

// Resolve returns the services to start: those of the `services` option, then the declared ones that host has a server for.
// A configured service replaces a declared one with the same port.
func Resolve(declared []Declaration, configured []Service, host Host) (services []Service, unavailable []Unavailable) {
	services = slices.Clone(configured)
	for _, d := range declared {
		ports := d.listPortMappings()
		isReplaced := slices.ContainsFunc(ports, func(p portMapping) bool {
			return slices.Contains(host.ForwardedPorts, p.host) || findByPort(configured, p.host) != nil
		})
		if isReplaced {
			continue
		}
		s, err := d.buildService(ports, host)
		switch other := findByPort(services, s.Port); {
		case err != nil:
			unavailable = append(unavailable, Unavailable{d.Job, d.Name, err.Error()})
		case other == nil:
			services = append(services, s)
		case other.Script != s.Script || !maps.Equal(other.Env, s.Env):
			unavailable = append(unavailable, Unavailable{d.Job, d.Name, fmt.Sprintf("job %s has a different service on port %d", other.Job, s.Port)})
		}
	}
	return services, unavailable
}

func findByPort(services []Service, port int) *Service {
	if i := slices.IndexFunc(services, func(s Service) bool { return s.Port == port }); i >= 0 {
		return &services[i]
	}
	return nil
}
