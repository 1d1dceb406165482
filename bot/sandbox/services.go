package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/service"
)

func (s *Sandbox) isServicesOff() bool {
	return len(s.cfg.Services) == 1 && strings.EqualFold(strings.TrimSpace(s.cfg.Services[0]), "none")
}

func (s *Sandbox) parseServices() (err error) {
	if s.isServicesOff() {
		return nil
	}
	if s.configuredServices, err = service.ParseCommands(s.cfg.Services); err != nil {
		return fmt.Errorf("services: %w", err)
	}
	for _, svc := range s.configuredServices {
		if slices.Contains(s.cfg.AllowPorts, svc.Port) {
			return fmt.Errorf("services: port %d is also in `allow-ports`; remove it from one of them", svc.Port)
		}
	}
	return nil
}

// ResolveServices returns the services for InstanceSpec: those of Config.Services, and the declared ones that start here.
// It starts each once, in an empty instance. A failure of one from Config.Services is an error.
func (s *Sandbox) ResolveServices(ctx context.Context, declared []service.Declaration) (services []service.Service, unavailable []service.Unavailable, err error) {
	if s.isServicesOff() {
		for _, d := range declared {
			unavailable = append(unavailable, service.Unavailable{Job: d.Job, Name: d.Name, Reason: "`services` is `none`"})
		}
		return nil, unavailable, nil
	}
	host := service.Host{LookPath: service.NewPathLookup(strings.Join(s.searchPath, ":")), ForwardedPorts: s.cfg.AllowPorts}
	candidates, unavailable := service.Resolve(declared, s.configuredServices, host)
	for _, svc := range candidates {
		switch err := s.probeService(ctx, svc); {
		case err == nil:
			services = append(services, svc)
		case svc.Job == "" || ctx.Err() != nil:
			return nil, nil, err
		default:
			unavailable = append(unavailable, service.Unavailable{Job: svc.Job, Name: svc.Name, Reason: err.Error()})
		}
	}
	return services, unavailable, nil
}

// reserveServicePorts serializes commands with services if the sandbox is disabled, because they then share the host's ports.
func (s *Sandbox) reserveServicePorts(ctx context.Context) (release func(), err error) {
	if !s.cfg.Disabled {
		return func() {}, nil
	}
	select {
	case s.servicePortLock <- struct{}{}:
		return func() { <-s.servicePortLock }, nil
	case <-ctx.Done():
		return nil, wrapContextError(ctx)
	}
}

// probeService starts and stops svc in a new instance. If it does not start, the error has its log.
func (s *Sandbox) probeService(ctx context.Context, svc service.Service) error {
	b, err := s.NewInstance(InstanceSpec{Services: []service.Service{svc}})
	if err != nil {
		return err
	}
	defer b.Remove() //nolint:errcheck // Close tries again.
	var stderr strings.Builder
	result, err := b.Run(ctx, Command{Args: []string{"/bin/sh", "-c", ":"}, Network: NetworkAllowlist, Stderr: &stderr})
	if err == nil && result.ExitCode != 0 {
		err = errors.New(strings.TrimSpace(strings.TrimPrefix(stderr.String(), "afk:")))
	}
	return err
}

func (inst *Instance) wrapWithServices(args []string) []string {
	s, executablePath := inst.sandbox, sandboxExecutablePath
	if s.cfg.Disabled {
		executablePath = s.cfg.ExecutablePath
	}
	supervisor := service.Supervisor{Services: inst.services, DataDir: inst.getSandboxPath("services"), SearchPath: strings.Join(s.searchPath, ":") + ":" + systemPath}
	return supervisor.WrapCommand(executablePath, args)
}
