//! Changes one key of a JSON text, which may have comments. A path's missing objects are created.

use std::ops::Range;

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
        Some(property) => match property.value().filter(|_| is_one_line(&object)) {
            Some(old) => return Ok(splice(text, span(&old), &value.to_string())),
            None => property.set_value(input(&value)),
        },
        None if let Some(last) = object.properties().pop().filter(|_| is_one_line(&object)) => {
            return Ok(insert_after(text, &last.into(), &format!("{}: {value}", json!(path[0]))));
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
            let list = object.array_value(key).with_context(|| format!("`{key}` is not a list"))?;
            Ok(match list.elements().pop() {
                _ if !is_one_line(&list) => {
                    list.append(input(item));
                    root.to_string()
                }
                Some(last) => insert_after(text, &last, &item.to_string()),
                None => splice(text, span(&list.into()), &json!([item]).to_string()),
            })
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
        if list.children().iter().all(is_layout) {
            list.replace_with(CstInputValue::Array(Vec::new()));
        }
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

/// The library would spread such a node over several lines, which no undo could take back. So its text is spliced.
fn is_one_line(node: &impl ToString) -> bool {
    !node.to_string().contains('\n')
}

fn insert_after(text: &str, last: &CstNode, member: &str) -> String {
    let end = span(last).end;
    splice(text, end..end, &format!(", {member}"))
}

fn splice(text: &str, at: Range<usize>, new: &str) -> String {
    [&text[..at.start], new, &text[at.end..]].concat()
}

/// Where a node is in the text that it was parsed from.
fn span(node: &CstNode) -> Range<usize> {
    let levels = std::iter::once(node.clone()).chain(node.ancestors().map(CstNode::from));
    let start = levels
        .flat_map(|level| level.previous_siblings().collect::<Vec<_>>())
        .map(|earlier| earlier.to_string().len())
        .sum();
    start..start + node.to_string().len()
}

fn is_layout(node: &CstNode) -> bool {
    node.is_token() || node.is_whitespace() || node.is_newline()
}
