//! The OpenAPI document, made from the table of doors.

use brainlake_profiles::Shape;
use serde_json::{Map, Value, json};

use super::{
    ceremonies::Ceremony,
    feed::{self, EVENTS},
    routes::{ARROW, JSON, spelled},
};
use crate::doors::{Access, DOORS, Param};

const SERVICE: &str = "Needs the service key.";

fn schema(param: &Param) -> Value {
    let mut schema = match param.shape {
        Shape::Any => json!({}),
        Shape::Bool => json!({"type": "boolean"}),
        Shape::Int => json!({"type": "integer"}),
        Shape::Number => json!({"type": "number"}),
        Shape::Text => json!({"type": "string"}),
        Shape::Texts => json!({"type": ["string", "array"], "items": {"type": "string"}}),
        Shape::List => json!({"type": "array", "items": {}}),
        Shape::Dict => json!({"type": "object"}),
    };
    if !param.help.is_empty() {
        schema["description"] = param.help.into();
    }
    schema
}

/// Without `params`, it has no body.
fn operation(id: &str, summary: &str, needs: &str, params: Option<&[Param]>, media_types: &[&str]) -> Value {
    let content: Map<_, _> = media_types.iter().map(|name| ((*name).into(), json!({"schema": {}}))).collect();
    let mut operation = json!({
        "operationId": id,
        "summary": summary,
        "description": needs,
        "parameters": [{"name": "brain", "in": "path", "required": true, "schema": {"type": "string"}}],
        "responses": {
            "200": {"description": "The answer", "content": content},
            "default": {"$ref": "#/components/responses/Refusal"},
        },
    });
    if let Some(params) = params {
        let properties: Map<_, _> = params.iter().map(|param| (spelled(param.name), schema(param))).collect();
        let required: Vec<_> =
            params.iter().filter(|param| param.required).map(|param| spelled(param.name)).collect();
        let body = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        operation["requestBody"] =
            json!({"required": !required.is_empty(), "content": {JSON: {"schema": body}}});
    }
    operation
}

pub(super) fn document() -> Value {
    let mut paths = Map::new();
    let mut add = |name: &str, item| paths.insert(format!("/v1/brains/{{brain}}/{name}"), item);
    for door in DOORS.iter().filter(|door| door.access != Access::Local) {
        let needs = match door.access {
            Access::Key if door.writes() => "Needs a write key of the brain, or the service key.",
            Access::Key => "Needs any key of the brain, or the service key.",
            _ => SERVICE,
        };
        let (name, media_types) =
            (spelled(&door.name), if door.reads() { &[JSON, ARROW][..] } else { &[JSON] });
        add(&name, json!({"post": operation(&name, door.summary, needs, Some(&door.params), media_types)}));
    }
    for (name, summary) in [
        ("changes", "The commits after a point, as events."),
        ("onChange", "The same, by default from now on."),
    ] {
        add(name, json!({"post": operation(name, summary, SERVICE, Some(&feed::params()), &[EVENTS])}));
    }
    for ceremony in Ceremony::ALL {
        let id = |verb| spelled(&format!("{verb}_{}_ceremony", ceremony.name()));
        let start = operation(
            &id("start"),
            "Starts a run, and gives it at once.",
            SERVICE,
            Some(&ceremony.params()),
            &[JSON],
        );
        let status = operation(&id("get"), "The newest run.", SERVICE, None, &[JSON]);
        add(&format!("ceremonies/{}", ceremony.name()), json!({"post": start, "get": status}));
    }
    let text = json!({"type": "string"});
    let error = json!({
        "type": "object",
        "required": ["name", "code", "message", "help", "retryable"],
        "properties": {"name": text, "code": text, "message": text, "help": text, "retryable": {"type": "boolean"}},
    });
    let refusal = json!({"type": "object", "required": ["error"], "properties": {"error": error}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "brainlake", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "responses": {"Refusal": {"description": "A refusal", "content": {JSON: {"schema": refusal}}}},
        },
    })
}
