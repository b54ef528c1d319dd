package wire

import "strings"

// MaxTenantLength leaves a tenant's routes room for names of their own.
const MaxTenantLength = 40

// TenantRule says in words what [ValidTenant] takes.
const TenantRule = "a tenant's name is 1 to 40 letters, digits and _, with no -, which ends it in the names of its routes"

// ValidTenant reports whether name can be a tenant's. It has no hyphen, so
// a route's name starts with the [TenantPrefix] of one tenant at most.
func ValidTenant(name string) bool {
	return len(name) <= MaxTenantLength && ValidName(name) && !strings.Contains(name, "-")
}

// TenantPrefix returns what the names of the tenant's routes start with.
func TenantPrefix(tenant string) string { return tenant + "-" }
