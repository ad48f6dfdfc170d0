package deploy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	chart = "helm/ramet"
	least = "--values=testdata/least.yaml"
	most  = "--values=testdata/most.yaml"
)

func TestChartLints(t *testing.T) {
	c := newClients(t)
	c.ok(c.helm, "lint", "--strict", chart, least)
	c.ok(c.helm, "lint", "--strict", chart, most)
}

func TestChartNamesBadValues(t *testing.T) {
	c := newClients(t)
	for set, why := range map[string]string{
		"image.repository=":                    "repository",
		"database.secret=postgres://db/x":      "database",
		"masterKey.secret=":                    "masterKey",
		"store.url=bucket":                     "^s3://",
		"replica=3":                            "replica",
		"lease=15":                             "lease",
		"region=far west":                      "region",
		"report=never":                         "uploaded",
		"report=local":                         "needs persistence.enabled=true",
		"tls.enabled=false":                    "allowPlaintext=true",
		"store.endpoint=http://store:8333":     "allowPlaintext=true",
		"tls.names={https://a.example}":        "names",
		"tls.secret=own,tls.names={a.example}": "cannot add a name",
		"tls.secret=own,tls.enabled=false,allowPlaintext=true": "tls.enabled=true",
		"fetchFirecracker=true,kvm=false":                      "needs kvm=true",
	} {
		c.refuses(why, c.helm, "template", chart, least, "--set", set)
	}
}

func TestChartServesMoreNamesOrPlainHTTP(t *testing.T) {
	c := newClients(t)
	named := c.ok(c.helm, "template", chart, least, "--set", "tls.names={*.example.com,192.0.2.7}")
	contains(t, "the pod", named, `"--tls-name=*.example.com"`)
	contains(t, "the pod", named, `"--tls-name=192.0.2.7"`)

	plain := c.ok(c.helm, "template", chart, least, "--set", "tls.enabled=false,allowPlaintext=true")
	contains(t, "the pod", plain, "RAMET_ALLOW_PLAINTEXT")
	equal(t, "whether it has TLS", strings.Contains(plain, "--tls") || strings.Contains(plain, "HTTPS"), false)
}

func TestChartOnAControlPlane(t *testing.T) {
	c := startCluster(t)
	c.addNode("a")
	c.addNode("b")
	for _, step := range []struct {
		name string
		run  func(cluster)
	}{
		{"defaults", installDefaults},
		{"one host a node", placeHosts},
		{"one eviction at a time", evictHosts},
		{"upgrade", upgrade},
		{"every option", installEveryOption},
		{"refusals", refusals},
	} {
		if !t.Run(step.name, func(t *testing.T) { c := c; c.T = t; step.run(c) }) {
			// Each step builds on those before it.
			return
		}
	}
}

// has checks a table of lines with a path, whose steps are joined by >, and its value.
func has(t *testing.T, o object, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		path, want, _ := strings.Cut(strings.TrimSpace(line), " ")
		equal(t, path, o.at(strings.Split(path, ">")...).String(), strings.TrimSpace(want))
	}
}

// firstPod returns the spec of the pod that the controller made for a release.
func (c cluster) firstPod(name string) object {
	c.await(name+"-0", "{.metadata.name}", "pod/"+name+"-0")
	return c.get("pod/" + name + "-0").at("spec")
}

func installDefaults(c cluster) {
	notes := c.ok(c.helm, "install", "ramet", chart, least, "--set", "replicas=3")
	contains(c.T, "the notes", notes, "RAMET_URL=https://ramet.default.svc:7700")
	contains(c.T, "the notes", notes, "cat /var/lib/ramet/home/ca.pem")
	pod := c.firstPod("ramet")
	has(c.T, pod, `
		terminationGracePeriodSeconds  600
		serviceAccountName             ramet
		enableServiceLinks             false
		initContainers                 null
		volumes>kvm>hostPath           {"path":"/dev/kvm","type":"CharDevice"}
		volumes>fuse>hostPath          {"path":"/dev/fuse","type":"CharDevice"}
		volumes>state>emptyDir         {}
		volumes>cache>hostPath>path    /var/cache/ramet
		volumes>master-key>secret      {"defaultMode":256,"items":[{"key":"master-key","path":"master.key"}],"secretName":"ramet"}`)
	equal(c.T, "the volumes, of which none is a token", len(pod.at("volumes").items()), 5)
	has(c.T, pod.at("containers", "ramet"), `
		args                                       ["serve","--log-format=json","--listen=:7700","--peer=$(POD_IP):7730","--report=uploaded","--tls-name=ramet.default.svc","--tls-name=ramet.default.svc.cluster.local","--tls-name=ramet.default","--tls-name=ramet"]
		securityContext>privileged                 true
		ports>api>containerPort                    7700
		readinessProbe>httpGet                     {"path":"/readyz","port":"api","scheme":"HTTPS"}
		livenessProbe>httpGet                      {"path":"/healthz","port":"api","scheme":"HTTPS"}
		livenessProbe>failureThreshold             60
		lifecycle>preStop>exec>command             ["sleep","5"]
		env>POD_IP>valueFrom>fieldRef>fieldPath    status.podIP
		env>RAMET_ACCEL>value                      kvm
		env>RAMET_DATABASE>valueFrom>secretKeyRef  {"key":"database","name":"ramet"}
		env>RAMET_STORE>value                      s3://bucket/fleet
		env>AWS_ACCESS_KEY_ID                      null
		env>RAMET_ALLOW_PLAINTEXT                  null
		env>RAMET_MASTER_KEY_FILE>value            /etc/ramet/key/master.key
		volumeMounts>master-key>mountPath          /etc/ramet/key
		env>RAMET_HOME>value                       /var/lib/ramet/home
		volumeMounts>state>mountPath               /var/lib/ramet
		env>RAMET_CACHE>value                      /var/lib/ramet/cache
		volumeMounts>cache>mountPath               /var/lib/ramet/cache`)

	service := c.get("service/ramet").at("spec")
	has(c.T, service, `ports [{"name":"api","port":7700,"protocol":"TCP","targetPort":"api"}]`)
	var selector []string
	for label, value := range service.at("selector").value.(map[string]any) {
		selector = append(selector, fmt.Sprint(label, "=", value))
	}
	c.await("ramet-0 ramet-1 ramet-2", "{.items[*].metadata.name}", "pods", "-l", strings.Join(selector, ","))
}

func placeHosts(c cluster) {
	until(c.T, "two hosts on two nodes, and one left over", func() error {
		var places []string
		for _, pod := range c.get("pods").at("items").items() {
			place := pod.at("spec", "nodeName").String()
			if strings.Contains(pod.at("status", "conditions").String(), "anti-affinity") {
				place = "crowded"
			}
			places = append(places, place)
		}
		slices.Sort(places)
		if !slices.Equal(places, []string{"a", "b", "crowded"}) {
			return fmt.Errorf("they are at %v", places)
		}
		return nil
	})
}

func evictHosts(c cluster) {
	c.addNode("c")
	c.await("True True True", "{.items[*].status.conditions[0].status}", "pods")
	// This is what a kubelet would say.
	c.ok(c.kubectl, "patch", "pod/ramet-0", "pod/ramet-1", "pod/ramet-2", "--subresource=status", "-p",
		`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`)
	c.await("1", "{.status.disruptionsAllowed}", "pdb/ramet")
	evict := func(pod string) []string {
		body := c.write("eviction.json", `{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, pod)
		return []string{c.kubectl, "create", "--raw", "/api/v1/namespaces/default/pods/" + pod + "/eviction", "-f", body}
	}
	c.ok(evict("ramet-0")...)
	has(c.T, c.get("pod/ramet-0"), "metadata>deletionGracePeriodSeconds 600")
	c.refuses("disruption budget", evict("ramet-1")...)
}

func upgrade(c cluster) {
	notes := c.ok(c.helm, "upgrade", "ramet", chart, least, "--set", "image.tag=next,kvm=false,unhealthySeconds=0")
	contains(c.T, "the notes", notes, "not a security boundary")
	has(c.T, c.get("statefulset/ramet").at("spec", "template", "spec"), `
		volumes>kvm                             null
		containers>ramet>image                  example.com/ramet:next
		containers>ramet>env>RAMET_ACCEL>value  tcg
		containers>ramet>livenessProbe          null`)
}

func installEveryOption(c cluster) {
	c.ok(c.helm, "install", "all", chart, most)
	pod := c.firstPod("all-ramet")
	has(c.T, pod, `
		terminationGracePeriodSeconds                  1000000
		imagePullSecrets                               [{"name":"pull"}]
		nodeSelector                                   {"example.com/kvm":"true","kubernetes.io/arch":"amd64","kubernetes.io/os":"linux"}
		tolerations>0>key                              example.com/kvm
		priorityClassName                              system-cluster-critical
		initContainers>doctor>args                     ["doctor","--fix"]
		volumes>state>persistentVolumeClaim>claimName  state-all-ramet-0
		volumes>cache                                  null
		volumes>tls>secret>secretName                  certificate
		volumes>master-key>secret>items>0>key          fleet`)
	has(c.T, pod.at("containers", "ramet"), `
		image                                             example.com/ramet:7
		args                                              ["serve","--log-format=json","--listen=:7700","--peer=$(POD_IP):7730","--report=local","--region=west-1","--ssh=:2222","--e2b=:7720","--tls-cert=/etc/ramet/tls/tls.crt","--tls-key=/etc/ramet/tls/tls.key"]
		volumeMounts>tls>mountPath                        /etc/ramet/tls
		ports>ssh>containerPort                           2222
		ports>e2b>containerPort                           7720
		readinessProbe>httpGet>scheme                     HTTPS
		livenessProbe>httpGet>scheme                      HTTPS
		livenessProbe>failureThreshold                    3
		resources>requests>cpu                            3
		env>RAMET_DATABASE>valueFrom>secretKeyRef         {"key":"uri","name":"postgres"}
		env>AWS_ACCESS_KEY_ID>valueFrom>secretKeyRef      {"key":"AWS_ACCESS_KEY_ID","name":"s3"}
		env>AWS_SECRET_ACCESS_KEY>valueFrom>secretKeyRef  {"key":"AWS_SECRET_ACCESS_KEY","name":"s3"}
		env>AWS_ENDPOINT_URL>value                        http://store.example.com:8333
		env>RAMET_ALLOW_PLAINTEXT>value                   1
		env>AWS_REGION>value                              north
		env>RAMET_STORE_CACHE>value                       50G
		env>RAMET_LEASE>value                             1m
		env>RAMET_SPARES>value                            8`)
	has(c.T, c.get("service/all-ramet", "serviceaccount/all-ramet").at("items"), `
		0>spec>type                                  LoadBalancer
		0>spec>ports>api>port                        443
		0>spec>ports>ssh>port                        22
		0>spec>ports>e2b>targetPort                  e2b
		0>metadata>annotations>example.com/internal  true
		1>metadata>annotations>example.com/role      ramet`)

	c.ok(c.helm, "uninstall", "all")
	c.refuses("NotFound", c.kubectl, "get", "statefulset/all-ramet")
	has(c.T, c.get("pvc/state-all-ramet-0"), `
		metadata>deletionTimestamp       null
		metadata>ownerReferences         null
		spec>storageClassName            fast
		spec>resources>requests>storage  1Ti`)
}

// These pass the schema and render, so only the server can tell what is wrong.
func refusals(c cluster) {
	c.refuses("must be less than or equal to cpu limit", c.helm, "install", "tight", chart, least,
		"--set", "resources.limits.cpu=1m")

	c.create(`
apiVersion: v1
kind: Namespace
metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: baseline}}`)
	c.ok(c.helm, "install", "ramet", chart, least, "-n", "strict")
	until(c.T, "Pod Security to refuse a host", func() error {
		if events := c.get("events", "-n", "strict").String(); !strings.Contains(events, "violates PodSecurity") {
			return fmt.Errorf("the events are %s", events)
		}
		return nil
	})
}
