//! Completes the document that the handlers' annotations make, with what all operations share.

use crate::state::Daemon;
use axum::Json;
use axum::routing::{MethodRouter, get};
use serde_json::{Value, json};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder};

use crate::error::ErrorBody;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Tersely", description = "Keeps LLM agents' sessions, and fits them into a model's window."),
    components(schemas(ErrorBody))
)]
struct Common;

pub(crate) fn serve(handlers: [OpenApi; 2]) -> MethodRouter<Daemon> {
    let document = complete(handlers.into_iter().fold(<Common as utoipa::OpenApi>::openapi(), OpenApi::merge_from));
    let mut document = json!(document);
    inline_strings(&mut document);
    merge_parts(&mut document["components"]["schemas"]["Row"]);
    get(async move || Json(document))
}

/// utoipa makes an alias of `String` a schema of that name, which clients' generators turn into a class.
fn inline_strings(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if fields.get("$ref").is_some_and(|target| target == "#/components/schemas/String") {
                fields.shift_remove("$ref");
                fields.insert("type".into(), "string".into());
            }
            fields.shift_remove("String");
            fields.values_mut().for_each(inline_strings);
        }
        Value::Array(items) => items.iter_mut().for_each(inline_strings),
        _ => {}
    }
}

/// The row's parts say who writes each field. To a client it is one object, which may have other fields too.
fn merge_parts(row: &mut Value) {
    fn properties(schema: &Value) -> Vec<(String, Value)> {
        let own = schema["properties"].as_object().cloned().unwrap_or_default();
        own.into_iter().chain(schema["allOf"].as_array().into_iter().flatten().flat_map(properties)).collect()
    }
    let all = Value::from_iter(properties(row));
    *row = json!({ "allOf": [{ "type": "object" }, { "type": "object", "properties": all }] });
}

fn complete(mut document: OpenApi) -> OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let error = ResponseBuilder::new()
        .description("An error: a code for programs, what went wrong, and what to do about it.")
        .content("application/json", Content::new(Some(Ref::from_schema_name("ErrorBody"))))
        .build();

    let items = document.paths.paths.values_mut();
    let operations =
        items.flat_map(|item| [&mut item.get, &mut item.post, &mut item.put, &mut item.patch, &mut item.delete]);
    for operation in operations.flatten() {
        operation.security.get_or_insert_with(|| vec![SecurityRequirement::new("token", [""; 0])]);
        let responses = &mut operation.responses.responses;
        for response in responses.values_mut() {
            if let RefOr::T(response) = response
                && response.description.is_empty()
            {
                response.description = "Success.".into();
            }
        }
        responses.insert("default".into(), error.clone().into());
    }
    document
}
