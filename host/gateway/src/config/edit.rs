//! Changes the text of `config.json5`, and leaves every other byte, comments too, as it was.

use std::io::ErrorKind;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use tersely_engine::{EngineError, Result};

use crate::home::{Home, write_private};

/// The file's text, which is empty if there is no file.
pub fn read(home: &Home) -> Result<String> {
    match std::fs::read_to_string(home.config()) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.map_err(EngineError::file("read", home.config())),
    }
}

/// Writes through a link, since people keep such files among their dotfiles.
pub fn write(home: &Home, text: &str) -> Result<()> {
    write_private(&home.config().canonicalize().unwrap_or_else(|_| home.config()), text.as_bytes())
}

/// The text after `change`, which gives none if it does not find the shape that it expects.
pub fn edit(text: &str, change: impl FnOnce(CstObject) -> Option<()>) -> Result<String> {
    let refused = |problem: String| EngineError::invalid(problem, "make the change in config.json5 by hand");
    let body = text.trim_start_matches('\u{feff}');
    let root = CstRootNode::parse(body, &ParseOptions::default())
        .map_err(|cause| refused(format!("the configuration cannot be edited: {cause}")))?;
    let changed = root.object_value_or_create().and_then(change);
    changed.ok_or_else(|| refused("the configuration does not have the usual shape".into()))?;
    Ok(format!("{}{root}", &text[..text.len() - body.len()]))
}

pub fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(name, value)| (name.clone(), input(value))).collect())
        }
    }
}
