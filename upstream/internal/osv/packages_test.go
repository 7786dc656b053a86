package osv

import (
	"strings"
	"testing"
)

func TestThePackagesOfACommandAreFound(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y @scope/server@1.2.3 ./docs":               "npm @scope/server 1.2.3;",
		"/usr/bin/npx.cmd --registry r server@latest":     "npm server ;",
		"npx --package=a -p b@^2 run":                     "npm a ;npm b ;",
		"npx ./local":                                     "",
		"uvx --python 3.12 --with extra server[cli]==0.4": "PyPI extra ;PyPI server 0.4;",
		"uvx --from dist@1.0 tool":                        "PyPI dist 1.0;",
		"uvx --from git+https://example.com/x tool":       "",
		"pipx run --spec dist>=2 tool":                    "PyPI dist ;",
		"pipx install tool":                               "",
		"node server.js":                                  "",
	} {
		words := strings.Fields(line)
		got := ""
		for _, q := range packagesOf(words[0], words[1:]) {
			got += q.Package.Ecosystem + " " + q.Package.Name + " " + q.Version + ";"
		}
		if got != want {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
}
