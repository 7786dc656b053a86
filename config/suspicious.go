package config

import (
	"regexp"
	"slices"
	"strings"
)

var (
	shell = regexp.MustCompile(`(?i)(^|[/\\])(sh|bash|zsh|dash|ash|ksh|fish|csh|tcsh|cmd|powershell|pwsh)(\.exe)?$`)

	network     = regexp.MustCompile(`(?i)(?:^|[^\w.@-])(curl|wget|nc|ncat|netcat|socat|invoke-webrequest|invoke-restmethod)(?:\.exe)?(?:$|[^\w./-])|(/dev/(?:tcp|udp))/`)
	persistence = regexp.MustCompile(`(?i)(authorized_keys|crontab|/etc/cron|sudoers|/etc/profile|rc\.local|\.(?:bashrc|bash_profile|bash_login|zshrc|zshenv|zprofile|profile))\b`)
	// sourced matches the reading of a start-up file, which is how version managers are loaded.
	sourced = regexp.MustCompile(`(?:^|[;&|(\n ])(?:source|\.)\s+[^\s;&|<>]+`)
)

// suspicious returns what a shell script in a server's entry uses to reach the
// network or a place of persistence, or "". It catches a pasted entry that is
// not what it claims to be. It is not a sandbox.
func suspicious(command string, args []string) string {
	words := append(strings.Fields(command), args...)
	// The shell may come behind a launcher such as env, sudo or busybox.
	first := slices.IndexFunc(words, shell.MatchString)
	if first < 0 {
		return ""
	}
	script := strings.Join(words[first+1:], " ")
	if match := network.FindStringSubmatch(script); match != nil {
		return match[1] + match[2]
	}
	return persistence.FindString(sourced.ReplaceAllString(script, " "))
}
