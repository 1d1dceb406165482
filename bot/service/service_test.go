package service

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newHost(programs ...string) Host {
	return Host{LookPath: func(pattern string) string {
		for _, program := range programs {
			if isMatch, _ := filepath.Match(pattern, program); isMatch || pattern == strings.TrimPrefix(program, "/bin/") {
				return program
			}
		}
		return ""
	}}
}

func TestResolveSelectsServerAndPort(t *testing.T) {
	host := newHost("/usr/lib/postgresql/18/bin/postgres", "/usr/lib/postgresql/16/bin/postgres", "/bin/mariadbd", "/bin/valkey-server")
	for _, c := range []struct{ image, ports, expected string }{
		{"postgres", "5432:5432", "/usr/lib/postgresql/18/bin/postgres 5432"},
		{"postgres:16.2-alpine", "127.0.0.1:15432:5432/tcp", "/usr/lib/postgresql/16/bin/postgres 15432"},
		{"registry.test:5000/library/postgres:9@sha256:16", "5432/tcp", "/usr/lib/postgresql/18/bin/postgres 5432"},
		{"mysql:8", "33060:33060 3307:3306", "/bin/mariadbd 3307"},
		{"redis:alpine", "0:6379", "/bin/valkey-server 6379"},
		{"redis", "", "publishes no port"},
		{"redis", "6379/udp x:6379", "publishes no port"},
		{"redis", "80:6379", "port 80 is not from 1024"},
		{"postgis/postgis:16", "5432", "no built-in server for the image postgis/postgis:16"},
	} {
		services, unavailable := Resolve([]Declaration{{Image: c.image, Ports: strings.Fields(c.ports)}}, nil, host)
		actual := fmt.Sprint(unavailable)
		if len(services) == 1 {
			actual = fmt.Sprint(services[0].Env["server"], " ", services[0].Port)
		}
		if !strings.Contains(actual, c.expected) || len(services)+len(unavailable) != 1 {
			t.Errorf("Resolve(%s, %s) = %s; expected %q", c.image, c.ports, actual, c.expected)
		}
	}
}

func TestResolveHandlesSharedPorts(t *testing.T) {
	host := newHost("/bin/postgres")
	host.ForwardedPorts = []int{3306}
	services, unavailable := Resolve([]Declaration{
		{Job: "unit", Name: "db", Image: "postgres:17", Ports: []string{"5432"}, Env: map[string]string{"POSTGRES_DB": "app"}},
		{Job: "same", Name: "db", Image: "postgres:18", Ports: []string{"5432"}, Options: `--health-cmd "pg_isready -q" -e POSTGRES_DB=app`},
		{Job: "other", Name: "db", Image: "postgres", Ports: []string{"5432"}},
		{Job: "unit", Name: "forwarded", Image: "mysql", Ports: []string{"3306"}},
		{Job: "unit", Name: "replaced", Image: "memcached", Ports: []string{"11211"}},
		{Job: "unit", Name: "cache", Image: "redis", Ports: []string{"6379"}},
	}, []Service{{Name: "configured", Port: 11211}}, host)

	if len(services) != 2 || services[0].Name != "configured" || services[1].Job != "unit" {
		t.Errorf("services = %v; expected the configured one and the database of job unit", services)
	}
	expected := "[{other db job unit has a different service on port 5432} {unit cache redis-server is not installed; install it in a step before afk}]"
	if actual := fmt.Sprint(unavailable); actual != expected {
		t.Errorf("unavailable = %s; expected %s", actual, expected)
	}
}

func TestPathLookupPrefersHighestVersion(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"9": 0o755, "16": 0o755, "18": 0o755, "19": 0o644} {
		if err := os.WriteFile(filepath.Join(dir, name), nil, mode); err != nil {
			t.Fatal(err)
		}
	}
	for pattern, expected := range map[string]string{dir + "/*": dir + "/18", "9": dir + "/9", "19": ""} {
		if actual := NewPathLookup(".:" + dir)(pattern); actual != expected {
			t.Errorf("lookup of %s = %q; expected %q", pattern, actual, expected)
		}
	}
}

func TestParseCommands(t *testing.T) {
	for input, expected := range map[string]string{
		"9000: serve -p 9000":        "9000 serve -p 9000",
		"\uFEFF 9000 :serve\r":       "9000 serve",
		"9000 serve":                 "9000 serve",
		"3proxy conf":                "0 3proxy conf",
		"9000: a|9000: b":            "entry 2 repeats port 9000",
		"80: serve":                  "entry 1 has port 80; expected 1024 to 65535",
		"9000:":                      "must be a port and the command",
		"5432:5432":                  "must be a port and the command",
		"postgres:18":                "must be a port and the command",
		"image: redis":               "must be a port and the command",
		"- 9000: serve":              "must be a port and the command",
		"9000: serve &":              "must run in the foreground",
		"9000: serve 'x":             "is not a shell command",
		"6379: docker run -P valkey": "uses docker",
	} {
		services, err := ParseCommands(strings.Split(input, "|"))
		if err != nil && !strings.Contains(err.Error(), expected) || err == nil && fmt.Sprint(services[0].Port, " ", services[0].Script) != expected {
			t.Errorf("ParseCommands(%q) = %v, %v; expected %q", input, services, err, expected)
		}
	}
}

func FuzzParseCommands(f *testing.F) {
	f.Add("9000: serve -p 9000")
	f.Add("9000:\u00a0")
	f.Fuzz(func(t *testing.T, entry string) {
		if services, err := ParseCommands([]string{entry}); err == nil && (services[0].Script == "" || services[0].Port != 0 && services[0].Port < minPort) {
			t.Errorf("ParseCommands(%q) = %v; expected a script and an unprivileged port", entry, services)
		}
	})
}

func FuzzResolve(f *testing.F) {
	f.Add("postgres:18", "[::1]:5433:5432/tcp", "-e POSTGRES_DB=a")
	f.Fuzz(func(t *testing.T, image, port, options string) {
		services, unavailable := Resolve([]Declaration{{Image: image, Ports: []string{port}, Options: options}}, nil, newHost("/bin/postgres"))
		if len(services)+len(unavailable) != 1 {
			t.Errorf("Resolve() = %v, %v; expected one result", services, unavailable)
		}
	})
}
