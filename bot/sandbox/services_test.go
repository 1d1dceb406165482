package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/bot/service"
)

func findFreePort(t *testing.T) int {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func parseServices(t *testing.T, entries ...string) []service.Service {
	services, err := service.ParseCommands(entries)
	requireNoError(t, err)
	return services
}

func resolveServices(t *testing.T, s *Sandbox, declared ...service.Declaration) []service.Service {
	services, unavailable, err := s.ResolveServices(t.Context(), declared)
	requireNoError(t, err)
	if len(unavailable) > 0 {
		t.Fatalf("unavailable = %v; run .ci/tools.sh", unavailable)
	}
	return services
}

func TestDeclaredServicesKeepDataInOneInstance(t *testing.T) {
	s := openSandbox(t, Config{Environ: []string{"PATH=" + systemPath}})
	services := resolveServices(t, s,
		service.Declaration{Image: "redis", Ports: []string{"6379:6379"}},
		service.Declaration{Image: "postgres", Ports: []string{"5433:5432"}, Env: map[string]string{
			"POSTGRES_USER": "app user", "POSTGRES_PASSWORD": "it's $ecret", "POSTGRES_DB": `my"db`, "POSTGRES_INITDB_ARGS": "--encoding='SQL_ASCII' --locale=C",
		}})
	c := Command{Network: NetworkAllowlist, Env: []string{"PGHOST=localhost", "PGPORT=5433", "PGUSER=app user", "PGPASSWORD=it's $ecret", `PGDATABASE=my"db`}}
	const query = `psql -Atc "select count(*) from pg_tables where tablename = 'users'"; redis-cli exists key`
	first := newInstance(t, s, InstanceSpec{Services: services})

	assertScriptOutput(t, first, c, `psql -Atc 'create table users ()' -c 'show server_encoding'; redis-cli set key 1; PGPASSWORD=x psql -c '' 2>/dev/null || echo refused; ls -A`,
		"CREATE TABLE SQL_ASCII OK refused")
	cancelAfterOutput(t, first, c)
	assertScriptOutput(t, first, c, query, "1 1")
	assertScriptOutput(t, newInstance(t, s, InstanceSpec{HomeFrom: first, Services: services}), c, query, "0 0")
}

type cancelingWriter context.CancelFunc

func (cancel cancelingWriter) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

// cancelAfterOutput kills a command once it has started, so its services get no clean shutdown.
func cancelAfterOutput(t *testing.T, b *Instance, c Command) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Args, c.Stdout = []string{"sh", "-c", "trap '' INT; echo started; sleep 600"}, cancelingWriter(cancel)
	if _, err := b.Run(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("Run() = %v; expected context.Canceled", err)
	}
}

func TestServicesAreTransparentToCommand(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		cfg.Environ = []string{"PATH=" + systemPath}
		port := findFreePort(t)
		s := openSandbox(t, cfg)
		spec := InstanceSpec{Services: parseServices(t, fmt.Sprintf("%d: echo noise; redis-server --bind 127.0.0.1 --port %[1]d", port))}
		var group sync.WaitGroup
		for range 2 { // concurrent instances must not share a server
			b := newInstance(t, s, spec)
			group.Go(func() {
				c := Command{Network: NetworkAllowlist, Stdin: strings.NewReader("input ")}
				if result := assertScriptOutput(t, b, c, fmt.Sprintf("cat; redis-cli -p %d incr count; exit 7", port), "input 1"); result.ExitCode != 7 {
					t.Errorf("ExitCode = %d; expected 7", result.ExitCode)
				}
			})
		}
		group.Wait()
		assertScriptOutput(t, newInstance(t, s, spec), Command{}, fmt.Sprintf("redis-cli -p %d ping 2>/dev/null || echo offline", port), "offline")
	})
}

func TestKilledCommandLeavesNoServiceWithoutSandbox(t *testing.T) {
	port := findFreePort(t)
	s := openSandbox(t, Config{Disabled: true, Environ: []string{"PATH=" + systemPath}})
	b := newInstance(t, s, InstanceSpec{Services: parseServices(t, fmt.Sprintf("%d: timeout --foreground 60 redis-server --bind 127.0.0.1 --port %[1]d; true", port))})

	cancelAfterOutput(t, b, Command{Network: NetworkAllowlist})

	if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
		defer conn.Close()
		requireNoError(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("port %d is still served; expected the server to be killed", port)
		}
	}
}

func TestServiceFailureIsReportedWithLog(t *testing.T) {
	_, busyPort := startServer(t, handleHello)
	for entry, expected := range map[string]string{
		"printf 'bad %s' config; exit 3":      "failed at startup (exit status 3). Its log ends with:\nbad config",
		fmt.Sprint(findFreePort(t), ": true"): "must stay in the foreground",
		fmt.Sprint(busyPort, ": sleep 600"):   fmt.Sprintf("port %d is in use", busyPort),
	} {
		s := openSandbox(t, Config{Disabled: true, Services: []string{entry}})
		if _, _, err := s.ResolveServices(t.Context(), nil); !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("ResolveServices() with %q = %v; expected %q", entry, err, expected)
		}
	}
	b := newInstance(t, openSandbox(t, Config{}), InstanceSpec{Services: parseServices(t, "false")})
	if output, result := runScript(t, b, Command{Network: NetworkAllowlist}, "echo ran"); result.ExitCode != service.StartFailureExitCode || strings.Contains(output, "ran") {
		t.Errorf("exit code = %d, output = %q; expected the command not to run", result.ExitCode, output)
	}
}

func TestDeclaredServiceThatCannotStartIsUnavailable(t *testing.T) {
	tools := writeFiles(t, createToolsDir(t), map[string]string{"redis-server": "#!/bin/sh\necho bad license; exit 1"})
	for expected, entries := range map[string][]string{"bad license": nil, "`services` is `none`": {"None"}} {
		s := openSandbox(t, Config{Environ: []string{"PATH=" + tools}, Services: entries})
		services, unavailable, err := s.ResolveServices(t.Context(), []service.Declaration{{Job: "unit", Image: "redis", Ports: []string{"6379"}}})
		if err != nil || len(services) > 0 || !strings.Contains(fmt.Sprint(unavailable), expected) {
			t.Errorf("ResolveServices() = %v, %v, %v; expected only an unavailable service with %q", services, unavailable, err, expected)
		}
	}
}
