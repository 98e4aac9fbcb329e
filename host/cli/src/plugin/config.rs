//! Changes one plugin's entry in `config.json5`, and leaves every other byte, comments too, as it was.

use jsonc_parser::cst::CstInputValue;
use tersely_engine::Result;
use tersely_gateway::config::edit::edit;
use tersely_sandbox::Grant;

pub fn allow(text: &str, id: &str, grants: &[Grant]) -> Result<String> {
    edit(text, |root| {
        let entry =
            ["plugins", "entries", id].iter().try_fold(root, |parent, key| parent.object_value_or_create(key))?;
        let allowed = entry.array_value_or_create("allow")?;
        grants.iter().for_each(|grant| drop(allowed.append(CstInputValue::String(grant.to_string()))));
        Some(())
    })
}

/// Removes these keys from the entry, and the entry if nothing is left in it.
pub fn forget(text: &str, id: &str, keys: &[&str]) -> Result<String> {
    edit(text, |root| {
        let entry = root.object_value("plugins")?.object_value("entries")?.get(id)?;
        let fields = entry.object_value()?;
        keys.iter().filter_map(|key| fields.get(key)).for_each(|field| field.remove());
        if fields.properties().is_empty() && !fields.children().iter().any(|child| child.is_comment()) {
            entry.remove();
        }
        Some(())
    })
}
