//! Carries the settings that apply from `openclaw.json` into `config.json5`.
//!
//! Nothing that is already set changes, and nothing is written that would keep the daemon from
//! starting. The report names keys and never values, which may be secrets.

use std::path::Path;

use jsonc_parser::cst::CstObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use tersely_engine::{EngineError, Result};
use tersely_gateway::Home;
use tersely_gateway::config::{Config, LiveConfig, edit, parse_json5};
use tersely_models::Models;
use tersely_transcript::Extra;

use crate::report::Omission;

pub(super) const SETTINGS_FILE: &str = "openclaw.json";
/// `gateway` and `plugins` are Tersely's names too, but for other things.
const SECTIONS: [&str; 4] = ["models", "agents", "session", "cron"];
const UNKNOWN: &str = "Tersely has no such setting";

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CarriedSettings {
    /// The keys that were added to config.json5.
    pub carried: Vec<String>,
    pub left_out: Vec<Omission>,
}

pub(super) async fn carry_settings(live: &LiveConfig, home: &Home, file: &Path) -> Result<CarriedSettings> {
    let theirs = std::fs::read_to_string(file).map_err(EngineError::file("read", file))?;
    let theirs = parse_json5(&theirs).map_err(|cause| {
        EngineError::invalid(format!("it is not a JSON5 object: {cause}"), "mend it, and import again")
    })?;
    let mut report = CarriedSettings::default();
    let known = known_settings(theirs, &mut report.left_out);

    let mut text = edit::read(home)?;
    Config::parse(&text, &home.config())?;
    for (path, value) in units(Vec::new(), &known) {
        let (name, ours) = (path.join("."), json5::from_str::<Value>(&text).unwrap_or_default());
        match path.iter().try_fold(&ours, |parent, key| parent.get(key)) {
            Some(set) if set == value => {}
            Some(_) => report.left_out.push(Omission::new(name, "config.json5 has its own value")),
            None => match with_setting(live, home, &text, &path, value).await {
                Ok(longer) => {
                    text = longer;
                    report.carried.push(name);
                }
                Err(reason) => report.left_out.push(Omission::new(name, reason)),
            },
        }
    }
    if !report.carried.is_empty() {
        edit::write(home, &text)?;
        live.reload().await?;
    }
    Ok(report)
}

/// The text with one more setting, or why the daemon would not start on it.
async fn with_setting(
    live: &LiveConfig,
    home: &Home,
    text: &str,
    path: &[&str],
    value: &Value,
) -> Result<String, String> {
    let longer = edit::edit(text, |root| {
        let (name, parents) = path.split_last()?;
        let parent = parents.iter().try_fold(root, |parent: CstObject, key| parent.object_value_or_create(key))?;
        parent.append(name, edit::input(value));
        Some(())
    });
    let longer = longer.map_err(|error| error.to_string())?;
    let config = Config::parse(&longer, &home.config()).map_err(|error| error.problem)?;
    let models = Models::new(config.models.clone()).map_err(|error| error.to_string())?;
    live.check(&config, models.into()).await.map(|()| longer).map_err(|error| error.problem)
}

/// What is left of OpenClaw's settings without those that Tersely lacks or reads otherwise.
fn known_settings(mut theirs: Extra, left_out: &mut Vec<Omission>) -> Value {
    let sections = SECTIONS.iter().filter_map(|&name| Some((name.to_owned(), theirs.shift_remove(name)?)));
    let mut known = Value::Object(sections.collect());
    left_out.extend(theirs.keys().map(|name| Omission::new(name, "it is about OpenClaw itself")));

    // Later releases list agents by id.
    if let Some(Value::Object(entries)) = take(&mut known, "/agents", "entries") {
        let with_id = |(id, mut agent): (String, Value)| {
            agent.as_object_mut()?.insert("id".into(), json!(id));
            Some(agent)
        };
        known["agents"]["list"] = entries.into_iter().filter_map(with_id).collect();
    }
    let workspace = known.pointer("/agents/defaults/workspace").and_then(Value::as_str);
    let is_elsewhere = workspace.map(Path::new).is_some_and(|folder| folder.is_absolute() && !folder.is_dir());
    for (parent, key, applies, reason) in [
        ("/agents/defaults/compaction", "provider", true, "it names a plugin of OpenClaw's"),
        ("/agents/defaults", "workspace", is_elsewhere, "there is no such folder here"),
        ("/models", "mode", true, "the predefined providers stay available"),
    ] {
        if applies && take(&mut known, parent, key).is_some() {
            left_out.push(Omission::new(format!("{}.{key}", parent[1..].replace('/', ".")), reason));
        }
    }

    while let Err(error) = serde_path_to_error::deserialize::<_, Config>(&known) {
        let mut path: Vec<_> = error.path().iter().collect();
        let is_unknown = error.inner().to_string().starts_with("unknown field");
        // Without its API or its kind of key, a provider would be called in the wrong way.
        if !is_unknown && path.len() > 3 && path[0].to_string() == "models" {
            path.truncate(3);
        }
        let removed =
            std::iter::from_fn(|| path.pop().map(|last| remove(&mut known, &path, last))).find(|&found| found);
        if removed.is_none() {
            return json!({});
        }
        left_out
            .push(Omission::new(error.path(), if is_unknown { UNKNOWN } else { "Tersely does not take this value" }));
    }
    known
}

fn take(value: &mut Value, parent: &str, key: &str) -> Option<Value> {
    value.pointer_mut(parent)?.as_object_mut()?.shift_remove(key)
}

/// Whether there was anything to remove.
fn remove(root: &mut Value, parents: &[&Segment], last: &Segment) -> bool {
    let parent = parents.iter().try_fold(root, |parent, segment| match segment {
        Segment::Seq { index } => parent.get_mut(index),
        other => parent.get_mut(other.to_string()),
    });
    match (parent, last) {
        (Some(Value::Array(items)), Segment::Seq { index }) if *index < items.len() => {
            items.remove(*index);
            true
        }
        (Some(Value::Object(fields)), key) => fields.shift_remove(&key.to_string()).is_some(),
        _ => false,
    }
}

/// The settings one by one. A provider is one, so that no key is sent to another's address.
fn units<'a>(path: Vec<&'a str>, value: &'a Value) -> Vec<(Vec<&'a str>, &'a Value)> {
    let is_whole = matches!(path[..], ["models", "providers", _] | [.., "model" | "reset" | "sendPolicy"]);
    match value.as_object().filter(|_| !is_whole) {
        Some(fields) => fields.iter().flat_map(|(key, value)| units([&path[..], &[key]].concat(), value)).collect(),
        None => vec![(path, value)],
    }
}
