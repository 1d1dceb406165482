package proxy

import (
	"net/netip"
	"slices"

	"github.com/afk/afk/bot/ecosystem"
)

// A Policy defines the hosts that one command may connect to.
type Policy struct {
	AllowInternet   bool   // any public host
	AllowRegistries bool   // the package registries and Mirrors
	Mirrors         []Host // the registries configured for this machine's package managers
	// QueryMirrors returns additional mirrors. It is slow, so it is called only for otherwise unknown hosts.
	QueryMirrors func() []Host
	AllowedHosts []Host   // the allow-hosts option
	Aliases      *Aliases // each is allowed if the host that it stands for is
}

// A BlockedHost is a host that the proxy blocked, with the option that would allow it.
type BlockedHost struct {
	Host   string
	Option string
}

// A networkZone classifies addresses in increasing order of sensitivity.
// Access to a zone includes all lower zones.
type networkZone int

const (
	zoneNone networkZone = iota
	zonePublic
	zonePrivate
	zoneLoopback
	zoneLinkLocal // includes cloud metadata services, which serve credentials
)

// maxAllowedZone returns the highest zone that h may resolve to.
func (p Policy) maxAllowedZone(h Host) networkZone {
	registries := p.AllowRegistries || p.AllowInternet
	switch {
	case slices.Contains(p.AllowedHosts, h):
		return zoneLinkLocal
	case registries && p.isRegistry(h):
		// Organizations may resolve even public registry names to internal mirrors.
		return zoneLoopback
	case slices.ContainsFunc(p.AllowedHosts, func(allowed Host) bool { return allowed.matchesHost(h) }):
		return zonePrivate
	case p.AllowInternet:
		return zonePublic
	}
	return zoneNone
}

func (p Policy) newBlockedHost(h Host) BlockedHost {
	if !p.AllowRegistries && !p.AllowInternet && p.isRegistry(h) {
		return BlockedHost{h.String(), "allow-hosts: registries"}
	}
	return BlockedHost{h.String(), "allow-hosts: " + h.String()}
}

func classifyAddress(addr netip.Addr) networkZone {
	addr = extractEmbeddedIPv4(addr.WithZone("").Unmap())
	switch {
	case addr.IsLoopback(), addr.IsUnspecified():
		return zoneLoopback
	case !addr.IsGlobalUnicast(), isInPrefixes(addr, cloudMetadataPrefixes):
		return zoneLinkLocal
	case addr.IsPrivate(), isInPrefixes(addr, reservedPrefixes):
		return zonePrivate
	}
	return zonePublic
}

// extractEmbeddedIPv4 returns the IPv4 address in a NAT64 or 6to4 address, or else addr.
func extractEmbeddedIPv4(addr netip.Addr) netip.Addr {
	b := addr.As16()
	switch {
	case isInPrefixes(addr, []string{"64:ff9b::/96"}):
		return netip.AddrFrom4([4]byte(b[12:]))
	case isInPrefixes(addr, []string{"2002::/16"}):
		return netip.AddrFrom4([4]byte(b[2:6]))
	}
	return addr
}

var (
	// Azure, Alibaba and AWS metadata addresses outside the link-local range.
	cloudMetadataPrefixes = []string{"168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::/32"}
	reservedPrefixes      = []string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"::/8", "2001::/32", "fec0::/10",
	}
)

func isInPrefixes(addr netip.Addr, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return netip.MustParsePrefix(p).Contains(addr) })
}

func isPublicRegistry(h Host) bool {
	return h.isNamedIn(ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.RegistryHosts }))
}

func (p Policy) isRegistry(h Host) bool {
	hostedRegistries := ecosystem.CollectField(func(e ecosystem.Ecosystem) [][]string { return e.HostedRegistries })
	// A hosted registry lists its index, download and checksum hosts. A mirror on one of them allows all.
	inUse := func(names []string) bool {
		return h.isNamedIn(names) && slices.ContainsFunc(p.Mirrors, func(mirror Host) bool { return mirror.isNamedIn(names) })
	}
	return isPublicRegistry(h) || slices.Contains(p.Mirrors, h) || slices.ContainsFunc(hostedRegistries, inUse) ||
		p.QueryMirrors != nil && slices.Contains(p.QueryMirrors(), h)
}

func (h Host) isNamedIn(names []string) bool { return h.Port == 0 && slices.Contains(names, h.Name) }
