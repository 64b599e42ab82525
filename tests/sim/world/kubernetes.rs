//! What one cluster's API server holds, and the objects that charts and Karpenter put there.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Answer, Refusal, Region};

pub const WEBHOOKS: &str = "validatingwebhookconfigurations";
pub const SERVICES: &str = "services";
pub const SLICES: &str = "endpointslices";
pub const NODE_POOLS: &str = "nodepools";
pub const KARPENTER_CLASSES: &str = "ec2nodeclasses";
pub const AUTO_MODE_CLASSES: &str = "nodeclasses";
pub const DEFINITIONS: &str = "customresourcedefinitions";
pub const CONNECTIONS: &str = "connections";
pub const EVENTS: &str = "events";
const CONNECTION_DEFINITION: &str = "connections.nodegate.io";

/// By `NAMESPACE/NAME`. They are shared, since the world is often copied.
pub type Objects = Arc<BTreeMap<String, Arc<Value>>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kubernetes {
    /// By resource. Custom kinds are installed if they have an entry.
    pub objects: BTreeMap<String, Objects>,
    pub version: u64,
    /// What EKS gives in place of the simulator's own address: an endpoint, and its certificates in base64.
    pub endpoint: Option<(String, Option<String>)>,
    /// Its authentication mode is `CONFIG_MAP`.
    pub lacks_access_entries: bool,
}

/// One page of a listing.
#[derive(Default)]
pub struct Listing<'a> {
    pub resource: &'a str,
    /// Only the slices of the Service with this namespace and name.
    pub of_service: Option<(&'a str, &'a str)>,
    /// Only the objects of this name.
    pub name: Option<&'a str>,
    pub only_metadata: bool,
    pub limit: Option<usize>,
    pub token: Option<&'a str>,
}

impl Region {
    pub fn kubernetes(&mut self, cluster: &str) -> &mut Kubernetes {
        &mut self.cluster(cluster).kubernetes
    }
}

/// The API.
impl Kubernetes {
    /// Creates or replaces an object. Its generation rises unless only its status has changed.
    pub fn apply(&mut self, resource: &str, mut object: Value) {
        self.version += 1;
        let name = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        let key = format!("{}/{}", name("namespace"), name("name"));
        let objects = Arc::make_mut(self.objects.entry(resource.into()).or_default());
        let (uid, generation) = match objects.get(&key) {
            Some(old) => {
                let is_edited =
                    ["spec", "webhooks"].iter().any(|field| old[field] != object[field]);
                let generation =
                    old["metadata"]["generation"].as_u64().unwrap() + u64::from(is_edited);
                (old["metadata"]["uid"].clone(), generation)
            }
            None => (json!(format!("{key}-{}", self.version)), 1),
        };
        let metadata = &mut object["metadata"];
        (metadata["uid"], metadata["generation"]) = (uid, json!(generation));
        metadata["resourceVersion"] = json!(self.version.to_string());
        objects.insert(key, Arc::new(object));
    }

    /// `key` is `NAMESPACE/NAME`, or `/NAME`.
    pub fn edit(&mut self, resource: &str, key: &str, edit: impl FnOnce(&mut Value)) {
        let mut object = Value::clone(&self.objects[resource][key]);
        edit(&mut object);
        self.apply(resource, object);
    }

    pub fn delete(&mut self, resource: &str, key: &str) {
        if let Some(objects) = self.objects.get_mut(resource).filter(|it| it.contains_key(key)) {
            Arc::make_mut(objects).remove(key);
            self.version += 1;
        }
    }

    /// A merge patch of a `Connection`'s whole status. With a uid, it is only for that very object.
    pub fn set_status(&mut self, key: &str, patch: &Value) -> Answer<()> {
        let (stored, uid) =
            (&self.get(CONNECTIONS, key)?["metadata"]["uid"], &patch["metadata"]["uid"]);
        if !uid.is_null() && uid != stored {
            return Err(Refusal::new("Conflict", "the uid in the precondition does not match"));
        }
        self.edit(CONNECTIONS, key, |object| object["status"] = patch["status"].clone());
        Ok(())
    }

    pub fn create_event(&mut self, mut event: Value) -> Answer<()> {
        let has_a_note = event["note"].as_str().is_some_and(|note| note.len() <= 1024);
        if !has_a_note || event["action"].is_null() {
            return Err(Refusal::new(
                "Invalid",
                "an event needs an action, and a note of up to 1024 bytes",
            ));
        }
        event["metadata"]["name"] = json!(format!("event-{:08}", self.version));
        self.apply(EVENTS, event);
        Ok(())
    }

    pub fn all(&self, resource: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(resource).into_iter().flat_map(|it| it.values()).map(AsRef::as_ref)
    }

    pub fn get(&self, resource: &str, key: &str) -> Answer<&Value> {
        let found = self.objects.get(resource).and_then(|objects| objects.get(key));
        found
            .map(AsRef::as_ref)
            .ok_or_else(|| Refusal::new("NotFound", format!("{resource} {key} not found")))
    }

    pub fn objects_of(&self, resource: &str) -> Answer<Objects> {
        let is_custom =
            [NODE_POOLS, KARPENTER_CLASSES, AUTO_MODE_CLASSES, CONNECTIONS].contains(&resource);
        let objects = self.objects.get(resource).cloned().or((!is_custom).then(Objects::default));
        objects.ok_or_else(|| {
            Refusal::new("NotFound", "the server could not find the requested resource")
        })
    }

    /// As JSON. A token is the key of the next page's first object.
    pub fn list(&self, listing: &Listing) -> Answer<String> {
        let objects = self.objects_of(listing.resource)?;
        let mut matching = objects.range(listing.token.unwrap_or_default().to_owned()..).filter(
            |(key, object)| {
                listing.name.is_none_or(|name| object["metadata"]["name"] == name)
                    && listing.of_service.is_none_or(|(namespace, service)| {
                        key.split('/').next() == Some(namespace)
                            && object["metadata"]["labels"]["kubernetes.io/service-name"] == service
                    })
            },
        );
        let item = |(_, object): (_, &Arc<Value>)| {
            if listing.only_metadata {
                json!({"metadata": object["metadata"]}).to_string()
            } else {
                object.to_string()
            }
        };
        let items: Vec<_> =
            matching.by_ref().take(listing.limit.unwrap_or(usize::MAX)).map(item).collect();
        let next = matching.next().map(|(key, _)| key);
        let metadata = json!({"resourceVersion": self.version.to_string(), "continue": next});
        Ok(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
    }
}

/// What people install. A webhook's configuration, its Service and that Service's namespace have one name.
impl Kubernetes {
    /// A validating webhook `validate.NAME.example`, on port 443 of a Service. `target_port` is a number or a name.
    pub fn install_webhook(&mut self, name: &str, target_port: impl Into<Value>) {
        self.add_service(name, target_port);
        let webhook = json!({
            "name": format!("validate.{name}.example"),
            "clientConfig": {"service": {"namespace": name, "name": name, "port": 443}},
        });
        self.apply(WEBHOOKS, json!({"metadata": {"name": name}, "webhooks": [webhook]}));
    }

    pub fn uninstall_webhook(&mut self, name: &str) {
        self.delete(WEBHOOKS, &format!("/{name}"));
        self.delete(SERVICES, &format!("{name}/{name}"));
        self.delete(SLICES, &format!("{name}/{name}-slice"));
    }

    /// It has no pods.
    pub fn add_service(&mut self, name: &str, target_port: impl Into<Value>) {
        let ports = json!([
            {"name": "metrics", "port": 8080, "targetPort": 8081, "protocol": "TCP"},
            {"name": "https", "port": 443, "targetPort": target_port.into(), "protocol": "TCP"},
        ]);
        let spec = json!({"type": "ClusterIP", "selector": {"app": name}, "ports": ports});
        self.apply(SERVICES, json!({"metadata": {"namespace": name, "name": name}, "spec": spec}));
        self.set_pods(name, 0, &[]);
    }

    /// Writes the Service's slice as its controller would. With no pods, it has no ports either.
    pub fn set_pods(&mut self, name: &str, port: u16, addresses: &[&str]) {
        let endpoint = |address| json!({"addresses": [address], "nodeName": "a-node", "conditions": {"ready": true}});
        let has_pods = !addresses.is_empty();
        self.apply(SLICES, json!({
            "metadata": {
                "namespace": name,
                "name": format!("{name}-slice"),
                "labels": {"kubernetes.io/service-name": name},
            },
            "ports": has_pods.then(|| json!([{"name": "metrics", "port": 8081}, {"name": "https", "port": port}])),
            "endpoints": has_pods.then(|| addresses.iter().map(endpoint).collect::<Value>()),
        }));
    }

    /// `karpenter/NAME` or `auto/NAME`, with a node class of the same name that has found these groups.
    pub fn add_node_pool(&mut self, pool: &str, labels: &[(&str, &str)], groups: &[&str]) {
        let (classes, group, kind, name) = match pool.split_once('/').unwrap() {
            ("auto", name) => (AUTO_MODE_CLASSES, "eks.amazonaws.com", "NodeClass", name),
            (_, name) => (KARPENTER_CLASSES, "karpenter.k8s.aws", "EC2NodeClass", name),
        };
        let found: Vec<_> = groups.iter().map(|id| json!({"id": id, "name": id})).collect();
        self.apply(
            classes,
            json!({"metadata": {"name": name}, "status": {"securityGroups": found}}),
        );
        let template = json!({
            "metadata": {"labels": super::tags(labels)},
            "spec": {"nodeClassRef": {"group": group, "kind": kind, "name": name}, "requirements": []},
        });
        self.apply(NODE_POOLS, json!({"metadata": {"name": name}, "spec": {"template": template}}));
    }
}

/// `Connection` resources. A key is `NAMESPACE/NAME`.
impl Kubernetes {
    pub fn define_connections(&mut self) {
        self.apply(DEFINITIONS, json!({"metadata": {"name": CONNECTION_DEFINITION}, "spec": {}}));
        self.objects.entry(CONNECTIONS.into()).or_default();
    }

    /// The first half of deleting the definition: it is marked, and its objects go.
    pub fn begin_undefining_connections(&mut self) {
        let mark =
            |it: &mut Value| it["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
        self.edit(DEFINITIONS, &format!("/{CONNECTION_DEFINITION}"), mark);
        self.objects.insert(CONNECTIONS.into(), Objects::default());
    }

    pub fn undefine_connections(&mut self) {
        self.delete(DEFINITIONS, &format!("/{CONNECTION_DEFINITION}"));
        self.objects.remove(CONNECTIONS);
    }

    /// Creates or edits one. `spec` is YAML.
    pub fn connect(&mut self, key: &str, spec: &str) {
        let spec: Value = serde_yaml::from_str(spec).unwrap();
        if self.get(CONNECTIONS, key).is_ok() {
            return self.edit(CONNECTIONS, key, |object| object["spec"] = spec);
        }
        let (namespace, name) = key.split_once('/').unwrap();
        let created = jiff::Timestamp::from_second(self.version.try_into().unwrap()).unwrap();
        let metadata =
            json!({"namespace": namespace, "name": name, "creationTimestamp": created.to_string()});
        self.apply(
            CONNECTIONS,
            json!({"metadata": metadata, "spec": spec, "status": {"observedGeneration": -1}}),
        );
    }

    /// Each condition as `TYPE=STATUS REASON`. There are none until the status is about the present spec.
    pub fn conditions(&self, key: &str) -> Vec<String> {
        let object = self.get(CONNECTIONS, key).unwrap();
        let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        let conditions = object["status"]["conditions"].as_array().filter(|_| is_current);
        let text = |it: &Value| {
            format!("{}={} {}", it["type"], it["status"], it["reason"]).replace('"', "")
        };
        conditions.into_iter().flatten().map(text).collect()
    }
}
