//! Changes one key of a TOML text. A path's missing tables are created.

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml_edit::de::ValueDeserializer;
use toml_edit::ser::ValueSerializer;
use toml_edit::{Decor, DocumentMut, Item, Table, TableLike};

/// The key under which [`spelling`] keeps an item.
const KEPT: &str = "kept";

pub fn parse(text: &str) -> Result<Value> {
    Ok(toml_edit::de::from_document(document(text)?)?)
}

pub fn parse_value(text: &str) -> Option<Value> {
    Value::deserialize(text.trim().parse::<ValueDeserializer>().ok()?).ok()
}

pub fn value_of(value: &Value) -> Result<toml_edit::Value> {
    Ok(value.serialize(ValueSerializer::new())?)
}

pub fn set(text: &str, path: &[String], value: &Value) -> Result<String> {
    put(text, path, Item::Value(value_of(value)?))
}

/// What is at `path` as the user wrote it, comments included, for [`restore`].
pub fn spelling(text: &str, path: &[String]) -> Result<Option<String>> {
    let mut document = document(text)?;
    let (table, key) = holder(&mut document, path)?;
    Ok(table.remove(key).map(|item| DocumentMut::from(Table::from_iter([(KEPT, item)])).to_string()))
}

pub fn restore(text: &str, path: &[String], spelling: &str) -> Result<String> {
    put(text, path, document(spelling)?.remove(KEPT).context("the earlier value is missing")?)
}

/// The new item takes the place of the old one, and the comments around it.
fn put(text: &str, path: &[String], new: Item) -> Result<String> {
    let mut document = document(text)?;
    let (table, key) = holder(&mut document, path)?;
    match (table.get_mut(key), new) {
        (Some(Item::Value(old)), Item::Value(mut new)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (Some(Item::Table(old)), new) if new.is_table_like() => {
            let mut new = new.into_table().unwrap_or_default();
            *new.decor_mut() = old.decor().clone();
            new.set_dotted(old.is_dotted());
            move_to(&mut new, old.position());
            *old = new;
        }
        (_, new) => drop(table.insert(key, new.into_table().map_or_else(|value| value, Item::Table))),
    }
    Ok(written_like(text, &document))
}

fn move_to(table: &mut Table, position: Option<isize>) {
    table.set_position(position);
    table.iter_mut().filter_map(|(_, item)| item.as_table_mut()).for_each(|inner| move_to(inner, position));
}

pub fn remove(text: &str, path: &[String]) -> Result<String> {
    let mut document = document(text)?;
    let (table, key) = holder(&mut document, path)?;
    let is_below = |(name, item): &(&str, &Item)| *name != key && item.is_value();
    let next = table.iter().skip_while(|(name, _)| *name != key).find(is_below).map(|(name, _)| name.to_owned());
    // A comment above the key is the user's, so it moves to whatever comes next.
    let above_key = table.key(key).map(|key| prefix(key.leaf_decor()).to_owned()).unwrap_or_default();
    let removed = table.remove(key);
    let above = removed.as_ref().and_then(Item::as_table).map_or(&*above_key, |table| prefix(table.decor()));
    if !above.contains('#') {
        return Ok(written_like(text, &document));
    }
    if let Some(mut next) = next.and_then(|next| table.key_mut(&next)) {
        prepend(next.leaf_decor_mut(), above);
    } else if path.len() == 1 && document.get_values().is_empty() {
        prepend(document.decor_mut(), above);
    } else {
        document.set_trailing(format!("{above}{}", document.trailing().as_str().unwrap_or_default()));
    }
    Ok(written_like(text, &document))
}

/// Its own message would quote the line, which may hold a key.
fn document(text: &str) -> Result<DocumentMut> {
    text.parse().map_err(|cause: toml_edit::TomlError| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("{} on line {}", cause.message().trim(), before.matches('\n').count() + 1)
    })
}

/// The table that holds the path's last key, and that key.
fn holder<'a>(document: &'a mut DocumentMut, path: &'a [String]) -> Result<(&'a mut dyn TableLike, &'a str)> {
    let (key, parents) = path.split_last().context("a key is missing")?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for name in parents {
        let mut new = Table::new();
        new.set_implicit(true);
        if !table.contains_key(name) {
            table.insert(name, Item::Table(new));
        }
        table = table
            .get_mut(name)
            .and_then(Item::as_table_like_mut)
            .with_context(|| format!("`{name}` is not a table"))?;
    }
    Ok((table, key))
}

fn prefix(decor: &Decor) -> &str {
    decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default()
}

fn prepend(decor: &mut Decor, text: &str) {
    decor.set_prefix(format!("{text}{}", prefix(decor)));
}

/// The library ends every line, and with LF alone.
fn written_like(original: &str, document: &DocumentMut) -> String {
    let mut text = document.to_string();
    if !original.is_empty() && !original.ends_with('\n') && text.ends_with('\n') {
        text.pop();
    }
    if original.contains("\r\n") { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text }
}
