//! The definition of the `Connection` resource. Its schema is made from the types that decode it.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::Resource;
use crate::model::{ConnectionSpec, ConnectionStatus};

pub fn definition() -> Value {
    let resource = Resource::Connections;
    let mut spec = schema_of::<ConnectionSpec>();
    for end in ["from", "to"] {
        let end = &mut spec["properties"][end];
        refuse_unknown_fields(end);
        (end["minProperties"], end["maxProperties"]) = (1.into(), 1.into());
    }
    refuse_unknown_fields(&mut spec);
    if let Some(rules) = spec["x-kubernetes-validations"].as_array_mut() {
        rules.push(json!({
            "rule": "has(self.from.nodeGroup) || has(self.to.nodeGroup)",
            "message": "at least one end must be a nodeGroup",
        }));
    }
    // Helm and Flux take a resource without a status for healthy.
    let mut status = schema_of::<ConnectionStatus>();
    status["default"] = json!({"observedGeneration": -1});

    let column = |name, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let of_ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    let wide = |mut column: Value| {
        column["priority"] = 1.into();
        column
    };
    json!({
        "apiVersion": Resource::Definitions.api_version(),
        "kind": Resource::Definitions.kind(),
        "metadata": {"name": resource.definition_name()},
        "spec": {
            "group": resource.group(),
            "scope": "Namespaced",
            "names": {"kind": resource.kind(), "plural": resource.plural(), "singular": "connection"},
            "versions": [{
                "name": resource.version(),
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("From", ".spec.from.*"),
                    column("To", ".spec.to.*"),
                    column("Ports", ".spec.ports"),
                    column("Ready", &of_ready("status")),
                    column("Reason", &of_ready("reason")),
                    wide(column("Team", ".status.team")),
                    wide(column("Message", &of_ready("message"))),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "Opens traffic between a team's nodes and something else, in the security groups at both ends.",
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": status},
                }},
            }],
        },
    })
}

/// In the subset of JSON Schema that Kubernetes accepts.
fn schema_of<T: JsonSchema>() -> Value {
    let simplify = |schema: &mut Schema| {
        // An optional field is absent, and is neither null nor filled in.
        if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
            schema.insert("type".into(), first);
        }
        for key in ["default", "title", "additionalProperties"] {
            schema.remove(key);
        }
    };
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(simplify));
    let settings = settings.with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// The API server drops an unknown field in silence, unless the client asks it not to, and Helm does not always ask. A
/// misspelt `expires` would then make a connection permanent. So unknown fields are kept, and a rule refuses them. A
/// rule cannot name such a field, but it can count them.
fn refuse_unknown_fields(object: &mut Value) {
    let fields: Vec<_> =
        object["properties"].as_object().into_iter().flat_map(|it| it.keys()).cloned().collect();
    let known: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    object["x-kubernetes-preserve-unknown-fields"] = true.into();
    object["x-kubernetes-validations"] = json!([{
        "rule": format!("size(dyn(self)) == {}", known.join(" + ")),
        "message": format!("unknown field, or one without a value; the fields here are {}", fields.join(", ")),
    }]);
}
