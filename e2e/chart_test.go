//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/mcpgateway/mcp-gateway/internal/mcptest"
)

const chart = "../charts/mcp-gateway"

// everyOption is values that turn on all that the chart can make.
const everyOption = `
replicaCount: 3
config:
  public_url: https://mcp.example.com
  allowed_hosts: [old.example.com]
  store: {url: "redis://valkey:6379", password: "${STORE_PASSWORD}"}
  limits: {request_bytes: 16777216}
  auth: {api_keys: [{subject: alice, key: "${ALICE_KEY}"}]}
  mcp_servers: {tickets: {url: "https://tickets.example.com/mcp"}}
env: [{name: OTEL_SERVICE_NAME, value: gateway}]
envFrom: [{secretRef: {name: credentials}}]
volumes: [{name: ca, secret: {secretName: ca}}]
volumeMounts: [{name: ca, mountPath: /ca}]
imagePullSecrets: [{name: pull}]
serviceAccountName: gateway
podLabels: {team: platform}
podAnnotations: {owner: platform}
nodeSelector: {pool: general}
tolerations: [{operator: Exists}]
autoscaling: {enabled: true}
ingress: {enabled: true, className: nginx, tls: [{secretName: tls, hosts: [mcp.example.com]}]}
httpRoute: {enabled: true, parentRefs: [{name: edge}], hostnames: [route.example.com]}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
`

func renderCommand(t *testing.T, values string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "helm", "template", "mcp-gateway", chart, "--namespace", "tools", "--values", "-")
	cmd.Stdin = strings.NewReader(values)
	return cmd
}

// render returns the manifests as JSON, by KIND/NAME.
func render(t *testing.T, values string) map[string]string {
	t.Helper()
	manifests := map[string]string{}
	for document := range strings.SplitSeq(output(t, renderCommand(t, values)), "\n---\n") {
		var object any
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		text := mcptest.JSON(object)
		manifests[mcptest.TextAt(text, "kind")+"/"+mcptest.TextAt(text, "metadata", "name")] = text
	}
	return manifests
}

// podOf returns the config file that a pod would have, and the variables that its Secret would give it.
func podOf(t *testing.T, manifests map[string]string) (config string, env []string) {
	t.Helper()
	variables := mcptest.At(manifests["Deployment/mcp-gateway"], "spec", "template", "spec", "containers", "0", "env")
	for i := 0; mcptest.At(variables, fmt.Sprint(i)) != ""; i++ {
		if from := mcptest.At(variables, fmt.Sprint(i), "valueFrom", "secretKeyRef"); from != "" {
			encoded := mcptest.TextAt(manifests["Secret/"+mcptest.TextAt(from, "name")], "data", mcptest.TextAt(from, "key"))
			env = append(env, mcptest.TextAt(variables, fmt.Sprint(i), "name")+"="+string(must(base64.StdEncoding.DecodeString(encoded))(t)))
		}
	}
	return mcptest.WriteFile(t, t.TempDir(), "config.yaml", mcptest.TextAt(manifests["ConfigMap/mcp-gateway"], "data", "config.yaml")), env
}

func TestTheChartsConfigPassesCheck(t *testing.T) {
	t.Parallel()
	for values, parts := range map[string][]string{
		"":                                  {"mcp-gateway.tools.svc.cluster.local"},
		"config: {rules: []}":               {"rules: []"},
		"config: {auth: {anonymous: true}}": {"anonymous: true"},
		"config: {auth: {api_keys: []}}":    nil,
		everyOption:                         {"- mcp.example.com", "- route.example.com", "- old.example.com", "16777216"},
	} {
		manifests := render(t, values)
		config, env := podOf(t, manifests)
		check := exec.CommandContext(t.Context(), built+"/gateway", "check", "--config", config)
		check.Env = append([]string{"STORE_PASSWORD=password", "ALICE_KEY=" + strings.Repeat("a", 32)}, env...)
		output(t, check)
		contains(t, "the config", mcptest.TextAt(manifests["ConfigMap/mcp-gateway"], "data", "config.yaml"), parts...)
	}
}

// hostNamed sends every request under another Host.
type hostNamed string

func (h hostNamed) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host = string(h)
	return http.DefaultTransport.RoundTrip(r)
}

func TestTheChartsDefaultsAdmitOnlyTheAdminToken(t *testing.T) {
	t.Parallel()
	config, env := podOf(t, render(t, ""))
	g := mcptest.Serve(t, built+"/gateway", config, append(env, "MCP_GATEWAY_DATA_DIR="+t.TempDir())...)
	admin := strings.TrimPrefix(env[1], "MCP_GATEWAY_ADMIN_TOKEN=")
	for _, c := range []struct {
		host, token string
		want        int
	}{
		{"mcp-gateway.tools.svc:8080", admin, http.StatusOK},
		{"mcp-gateway:8080", admin, http.StatusOK},
		{"mcp-gateway:8080", "", http.StatusUnauthorized},
		{"mcp-gateway:8080", strings.Repeat("f", 64), http.StatusUnauthorized},
		{"other.example.com", admin, http.StatusForbidden},
	} {
		client := mcptest.Client{URL: g.URL, Modern: true, HTTP: hostNamed(c.host), Header: http.Header{}}.Connect(t)
		if c.token != "" {
			client.Header.Set("Authorization", "Bearer "+c.token)
		}
		if got := client.Request("tools/list", "{}"); got.Status != c.want {
			t.Errorf("%+v: got %d %s", c, got.Status, got.Body)
		}
	}
}

func TestTheChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replicaCount: 2":              "needs a store",
		"autoscaling: {enabled: true}": "needs a store",
		"replicas: 2":                  "'replicas' not allowed",
		"config: {listen: ':9000'}":    "the chart sets config.listen",
		"ingress: {enabled: true}":     "no host to route",
		"httpRoute: {enabled: true, hostnames: [a.example.com]}": "parentRefs",
	} {
		said, err := renderCommand(t, values).CombinedOutput()
		if err == nil {
			t.Errorf("%s was rendered", values)
		}
		contains(t, values, string(said), want)
	}
}

func TestTheChartLeavesKeysThatAreSuppliedAlone(t *testing.T) {
	t.Parallel()
	manifests := render(t, `{existingSecret: mine, config: {admin_token: "${TOKEN}"}}`)
	deployment := manifests["Deployment/mcp-gateway"]
	contains(t, "the deployment", deployment, `{"key":"secret_keys","name":"mine"}`)
	if manifests["Secret/mine"] != "" || strings.Contains(deployment, "MCP_GATEWAY_ADMIN_TOKEN") {
		t.Errorf("the chart overrides a key that it was given:\n%v", manifests)
	}
}

func TestTheChartsRulesAreScopedToItsRelease(t *testing.T) {
	t.Parallel()
	rules := mcptest.At(render(t, "{fullnameOverride: edge, prometheusRule: {enabled: true}}")["PrometheusRule/edge"], "spec")
	output(t, exec.CommandContext(t.Context(), "promtool", "check", "rules", mcptest.WriteFile(t, t.TempDir(), "rules.json", rules)))
	if scoped := strings.Count(rules, `{job=\"edge\", namespace=\"tools\"`); scoped == 0 || scoped != strings.Count(rules, "{job=") {
		t.Errorf("not every selector names the release:\n%s", rules)
	}
}

// cluster is the kubeconfig of an API server with no nodes.
type cluster string

func startCluster(t *testing.T) cluster {
	t.Helper()
	dir, port, peer := t.TempDir(), nextPort(), "http://127.0.0.1:"+nextPort()
	etcd := listening(t, "etcd", "--data-dir", dir+"/etcd", "--listen-peer-urls", peer,
		"--listen-client-urls", "http://127.0.0.1:PORT", "--advertise-client-urls", "http://127.0.0.1:PORT")
	tls, key := mcptest.NewCertificate(t), dir+"/signing.key"
	output(t, exec.CommandContext(t.Context(), "openssl", "genrsa", "-out", key, "2048"))
	server := exec.CommandContext(context.Background(), "kube-apiserver", "--etcd-servers", etcd,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", tls.CertFile, "--tls-private-key-file", tls.BothFile, "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-issuer", "https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--token-auth-file", mcptest.WriteFile(t, dir, "tokens", "token,admin,admin,system:masters"))
	mcptest.Launch(t, server)
	t.Cleanup(func() { _ = server.Process.Kill() }) // its own shutdown is slow
	c := cluster(mcptest.WriteFile(t, dir, "kubeconfig", fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://127.0.0.1:%s", certificate-authority: %q}}]
users: [{name: test, user: {token: token}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: tools}}]`, port, tls.CertFile)))
	awaitPort(t, port)
	mcptest.Eventually(t, "the API server is ready", func() bool { return c.command("kubectl", "get", "--raw", "/readyz").Run() == nil })

	manifests := "{apiVersion: v1, kind: Namespace, metadata: {name: tools, labels: {pod-security.kubernetes.io/warn: restricted}}}"
	for kind, group := range map[string]string{"ServiceMonitor": "monitoring.coreos.com", "PrometheusRule": "monitoring.coreos.com", "HTTPRoute": "gateway.networking.k8s.io"} {
		manifests += fmt.Sprintf(`
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[2]s, annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
			strings.ToLower(kind), group, kind)
	}
	output(t, c.command("kubectl", "create", "--filename", mcptest.WriteFile(t, dir, "manifests.yaml", "---\n"+manifests)))
	output(t, c.command("kubectl", "wait", "--for", "condition=Established", "crd", "--all"))
	return c
}

func (c cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+string(c), "KUBECACHEDIR="+string(c)+".cache")
	return cmd
}

func TestTheChartInstallsAndUpgrades(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	helm := func(args ...string) {
		t.Helper()
		said, err := c.command("helm", args...).CombinedOutput()
		if err != nil || strings.Contains(strings.ToLower(string(said)), "warning") {
			t.Fatalf("helm %s: %v\n%s", args, err, said)
		}
	}
	get := func(object, path string) string {
		t.Helper()
		return output(t, c.command("kubectl", "get", object, "--output", "jsonpath="+path))
	}
	const deployment, secret = "deployment/mcp-gateway", "secret/mcp-gateway-keys"
	const shape = `{.spec.replicas} {.spec.strategy.type} {.spec.template.spec.volumes[?(@.name=="data")]}`

	helm("install", "mcp-gateway", chart)
	contains(t, "one replica", get(deployment, shape), "1 Recreate", `"claimName":"mcp-gateway"`)
	keys, pod := get(secret, "{.data}"), get(deployment, "{.spec.template}")
	contains(t, "the Secret", keys, "secret_keys", "admin_token")
	keysAreKept := func(after string) {
		t.Helper()
		if got := get(secret, "{.data}"); got != keys {
			t.Errorf("after %s the keys are %s; want %s", after, got, keys)
		}
	}

	helm("upgrade", "mcp-gateway", chart, "--set", "config.log.level=debug")
	if get(deployment, "{.spec.template}") != pod {
		t.Error("a change that is reloaded in place restarts the pods")
	}
	helm("upgrade", "mcp-gateway", chart, "--set", "config.log.format=text")
	if get(deployment, "{.spec.template}") == pod {
		t.Error("a change that takes a restart leaves the pods running")
	}
	helm("upgrade", "mcp-gateway", chart, "--set", "replicaCount=3,config.store.url=redis://valkey:6379")
	contains(t, "three replicas", get(deployment, shape), "3 RollingUpdate", "emptyDir")
	helm("upgrade", "mcp-gateway", chart, "--values", mcptest.WriteFile(t, t.TempDir(), "values.yaml", everyOption))
	contains(t, "the release", get("hpa,pdb,ingress,httproute,networkpolicy,servicemonitor,prometheusrule,configmap,pvc", "{.items[*].kind}"),
		"HorizontalPodAutoscaler PodDisruptionBudget Ingress HTTPRoute NetworkPolicy ServiceMonitor PrometheusRule ConfigMap ConfigMap PersistentVolumeClaim")
	keysAreKept("upgrades")

	output(t, c.command("kubectl", "patch", secret, "--patch", `{"stringData":{"secret_keys":"rotated"}}`))
	keys = get(secret, "{.data}")
	helm("rollback", "mcp-gateway", "1")
	contains(t, "one replica again", get(deployment, shape), "1 Recreate", `"claimName":"mcp-gateway"`)
	keysAreKept("a rotation and a rollback")
	helm("uninstall", "mcp-gateway")
	helm("install", "mcp-gateway", chart)
	keysAreKept("a second install")

	said := must(c.command("helm", "upgrade", "mcp-gateway", chart, "--set", "podSecurityContext.runAsNonRoot=false").CombinedOutput())(t)
	contains(t, "what helm says of a pod that breaks the profile", string(said), "Warning", "PodSecurity")
}
