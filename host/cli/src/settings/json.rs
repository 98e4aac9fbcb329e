//! Changes one key of a JSON text, which may have comments. A path's missing objects are created.

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};
use tersely_gateway::config::edit::input;

pub fn parse(text: &str) -> Result<Value> {
    let value = tree(text)?.to_serde_value().unwrap_or(json!({}));
    ensure!(value.is_object(), "it does not hold an object");
    Ok(value)
}

pub fn set(text: &str, path: &[String], value: &Value) -> Result<String> {
    let root = tree(text)?;
    let (object, path) = deepest(&root, path)?;
    let value = path[1..].iter().rfold(value.clone(), |inner, key| json!({ key: inner }));
    match object.get(&path[0]) {
        Some(_) if path.len() > 1 => anyhow::bail!("`{}` is not an object", path[0]),
        Some(property) => {
            property.set_value(if is_one_line(&object) { verbatim(value.to_string()) } else { input(&value) })
        }
        // The library would spread it over several lines, which no undo could take back.
        None if let Some(last) = object.properties().pop().filter(|_| is_one_line(&object)) => {
            let own = last.value().map(|value| value.to_string()).unwrap_or_default();
            last.set_value(verbatim(format!("{own}, {}: {value}", json!(path[0]))));
        }
        None => drop(object.append(&path[0], input(&value))),
    }
    Ok(root.to_string())
}

pub fn remove(text: &str, path: &[String]) -> Result<String> {
    let root = tree(text)?;
    if let (object, [key]) = deepest(&root, path)?
        && let Some(property) = object.get(key)
    {
        property.remove();
        if object.children().iter().all(is_layout) {
            object.replace_with(CstInputValue::Object(Vec::new()));
        }
    }
    Ok(root.to_string())
}

/// Appends to the list at `path`.
pub fn add(text: &str, path: &[String], item: &Value) -> Result<String> {
    let root = tree(text)?;
    match deepest(&root, path)? {
        (object, [key]) if object.get(key).is_some() => {
            object.array_value(key).with_context(|| format!("`{key}` is not a list"))?.append(input(item));
            Ok(root.to_string())
        }
        _ => set(text, path, &json!([item])),
    }
}

/// Takes the last `item` out of the list at `path`.
pub fn take(text: &str, path: &[String], item: &Value) -> Result<String> {
    let root = tree(text)?;
    if let (object, [key]) = deepest(&root, path)?
        && let Some(list) = object.array_value(key)
        && let Some(element) = list.elements().into_iter().rfind(|it| it.to_serde_value().as_ref() == Some(item))
    {
        element.remove();
    }
    Ok(root.to_string())
}

fn tree(text: &str) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    Ok(CstRootNode::parse(text, &options)?)
}

/// The last object that exists on the way to the path's last key, and the rest of the path.
fn deepest<'a>(root: &CstRootNode, mut path: &'a [String]) -> Result<(CstObject, &'a [String])> {
    let mut object = root.object_value_or_create().context("it does not hold an object")?;
    while let [key, rest @ ..] = path
        && let Some(inner) = object.object_value(key).filter(|_| !rest.is_empty())
    {
        (object, path) = (inner, rest);
    }
    Ok((object, path))
}

fn is_one_line(object: &CstObject) -> bool {
    !object.to_string().contains('\n')
}

/// The library takes a number's text as it is.
fn verbatim(text: String) -> CstInputValue {
    CstInputValue::Number(text)
}

fn is_layout(node: &CstNode) -> bool {
    node.is_token() || node.is_whitespace() || node.is_newline()
}
