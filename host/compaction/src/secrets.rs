//! Masks credentials, so that a summary does not keep them alive or pass them to another model.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "[masked]";

/// Credentials that their shape gives away.
static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"\b(?:sk|rk)[-_][\w-]{16,}",
        r"\b(?:gh[pousr]_|github_pat_|glpat-|gsk_|hf_|npm_|pypi-|xai-|xox[abeprs]-|AIza|ya29\.)[\w-]{20,}",
        r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
        r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",
    ];
    let key_block = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w+/=\s\\:,]|-\w)*(?:-----END [A-Z ]*-----)?";
    Regex::new(&format!("(?-u:{}|{key_block})", shapes.join("|"))).expect("the pattern is valid")
});

/// Credentials that what stands before them gives away.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let name =
        r#"(?:password|passwd|secret|(?:api|access|secret|private)[ _-]?key|token)\\?["']?(?: *[:=] *| is )\\?["']?"#;
    let pattern = format!(
        r"(?i-u)({name}|bearer )([\w+/=~!@#$%^&*-][\w.+/=~!@#$%^&*-]{{5,}}[\w=!])|(://[\w.%-]*:)([\w.%!$&*+=~-]+)@"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

pub fn mask(text: &str) -> Cow<'_, str> {
    let shaped = |found: &Captures| if is_identifier(&found[0]) { found[0].to_owned() } else { MASK.to_owned() };
    let named = |found: &Captures| match (found.get(1), found.get(3)) {
        (Some(name), _) if !is_secret(name.as_str(), &found[2]) => found[0].to_owned(),
        (Some(name), _) => format!("{}{MASK}", name.as_str()),
        (_, user) => format!("{}{MASK}@", user.map_or("", |user| user.as_str())),
    };
    match SHAPED.replace_all(text, shaped) {
        Cow::Borrowed(text) => NAMED.replace_all(text, named),
        Cow::Owned(text) => Cow::Owned(NAMED.replace_all(&text, named).into_owned()),
    }
}

/// `token = self.next_token` is code, and `max_token: 100000` a setting.
fn is_secret(name: &str, value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_password = name.to_lowercase().starts_with("pass");
    let is_spelt_out = name.ends_with(['"', '\'']) || (name.ends_with("is ") && has(u8::is_ascii_uppercase));
    (is_password && is_spelt_out) || (has(u8::is_ascii_digit) && (is_password || has(u8::is_ascii_alphabetic)))
}

/// Such as `hf_hub_download_with_retries`: short lower-case words, after a prefix that code uses too.
fn is_identifier(found: &str) -> bool {
    !found.starts_with("sk-")
        && found.split('_').all(|word| word.len() < 16 && word.bytes().all(|b| b.is_ascii_lowercase()))
}
