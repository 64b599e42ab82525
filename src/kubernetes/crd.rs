//! The `Connection` CRD. Its schema is generated from the types that decode the resource.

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
    // Helm and Flux treat a resource without a status as healthy. This default makes them wait for
    // nodegate.
    let mut status = schema_of::<ConnectionStatus>();
    status["default"] = json!({"observedGeneration": -1});

    let column = |name, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let ready_path = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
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
                    column("Ready", &ready_path("status")),
                    column("Reason", &ready_path("reason")),
                    wide(column("Team", ".status.team")),
                    wide(column("Message", &ready_path("message"))),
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

/// The schema of `T`, in the subset of JSON Schema that Kubernetes accepts.
fn schema_of<T: JsonSchema>() -> Value {
    let simplify = |schema: &mut Schema| {
        // schemars gives an optional field the type `[T, "null"]`, but Kubernetes allows only one
        // type.
        if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
            schema.insert("type".into(), first);
        }
        for key in ["default", "title", "additionalProperties"] {
            schema.remove(key);
        }
    };
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(simplify));
    let settings =
        settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Makes the API server reject unknown fields in `object`.
///
/// By default it drops them silently unless the client asks for strict validation, which Helm does
/// not always do. A misspelt `expires` would then make a connection permanent. So the schema
/// preserves unknown fields, and a CEL rule rejects them. The rule cannot name an unknown field, so
/// it compares the number of all fields with the number of known ones.
fn refuse_unknown_fields(object: &mut Value) {
    let fields: Vec<_> = object["properties"]
        .as_object()
        .into_iter()
        .flat_map(serde_json::Map::keys)
        .cloned()
        .collect();
    let known: Vec<_> = fields.iter().map(|field| format!("(has(self.{field}) ? 1 : 0)")).collect();
    object["x-kubernetes-preserve-unknown-fields"] = true.into();
    object["x-kubernetes-validations"] = json!([{
        "rule": format!("size(dyn(self)) == {}", known.join(" + ")),
        "message": format!("unknown field, or one without a value; the fields here are {}", fields.join(", ")),
    }]);
}
