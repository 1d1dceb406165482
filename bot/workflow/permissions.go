package workflow

import "strings"

// requiredPermissions must match the permissions in template.yml.
var requiredPermissions = []struct{ scope, level string }{
	{"contents", "write"}, {"issues", "write"}, {"pull-requests", "write"}, {"checks", "read"}, {"statuses", "read"}, {"actions", "read"},
}

// ListMissingPermissions returns the required permissions that granted lacks, in workflow syntax.
func ListMissingPermissions(granted map[string]string) (missing []string) {
	for _, required := range requiredPermissions {
		if level := granted[required.scope]; level != "write" && level != required.level {
			missing = append(missing, "`"+required.scope+": "+required.level+"`")
		}
	}
	return missing
}

// parsePermissions parses a `permissions` value: a map, read-all or write-all.
func parsePermissions(v any) map[string]string {
	if v == nil {
		return nil
	}
	granted := map[string]string{}
	for _, required := range requiredPermissions {
		level, _ := v.(string)
		if scopes, ok := v.(map[string]any); ok {
			level, _ = scopes[required.scope].(string)
		}
		granted[required.scope] = strings.TrimSuffix(level, "-all")
	}
	return granted
}
