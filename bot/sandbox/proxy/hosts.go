// Package proxy handles all egress from the sandbox. A Server forwards traffic to
// the hosts that a Policy allows.
package proxy

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

const maxHostLength = 253

// A Host is a hostname or IP address. Port is 0 for ports 80 and 443.
// A Name that starts with "*." matches all subdomains.
type Host struct {
	Name string
	Port int
}

// ParseHost parses a hostname, host:port or URL, case-insensitively.
func ParseHost(input string) (Host, error) {
	text := strings.Trim(input, " \t\r\n\ufeff\"'")
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return Host{Name: addr.Unmap().String()}, nil
	}
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	if u, err := url.Parse(text); err == nil {
		name, nameOK := normalizeHostname(u.Hostname())
		port, portOK := normalizePort(u.Port())
		if nameOK && portOK {
			return Host{name, port}, nil
		}
	}
	// Omit the userinfo, which may contain a password.
	input = input[strings.LastIndex(input, "@")+1:]
	return Host{}, fmt.Errorf("%.80q is not a valid host; use a form such as example.com, example.com:8443 or *.example.com", input)
}

func normalizeHostname(name string) (string, bool) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr.Unmap().String(), addr.Zone() == ""
	}
	prefix := ""
	if rest := strings.TrimPrefix(name, "*"); strings.HasPrefix(rest, ".") {
		prefix, name = "*.", rest[1:]
	}
	if len(name) > maxHostLength {
		return "", false
	}
	name, err := idna.Punycode.ToASCII(strings.ToLower(strings.TrimSuffix(name, ".")))
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", false
		}
	}
	return prefix + name, err == nil && len(prefix+name) <= maxHostLength && !isObfuscatedIP(name)
}

// isObfuscatedIP reports whether an upstream proxy might parse name, such as 0x7f.1, as an IP address.
func isObfuscatedIP(name string) bool {
	last := name[strings.LastIndex(name, ".")+1:]
	return strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
}

func normalizePort(text string) (int, bool) {
	if text == "" {
		return 0, true
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if port == 80 || port == 443 {
		return 0, true
	}
	return int(port), err == nil && port != 0
}

// String formats the host in the syntax of allow-hosts.
func (h Host) String() string {
	if h.Port == 0 {
		return h.Name
	}
	return net.JoinHostPort(h.Name, strconv.Itoa(h.Port))
}

// IsLoopback reports whether Name is localhost or a loopback address, without a DNS lookup.
func (h Host) IsLoopback() bool {
	addr, err := netip.ParseAddr(h.Name)
	return h.Name == "localhost" || err == nil && addr.IsLoopback()
}

func (h Host) isWildcard() bool { return strings.HasPrefix(h.Name, "*") }

func (h Host) matchesHost(other Host) bool {
	if h.isWildcard() {
		_, parseErr := netip.ParseAddr(other.Name)
		return h.Port == other.Port && parseErr != nil && strings.HasSuffix(other.Name, h.Name[1:])
	}
	return h == other
}
