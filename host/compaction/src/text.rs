//! How a history's text is put to a summary model and into the record.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use tersely_transcript::{Entry, Meaning};

use crate::secrets;

/// A terminal's colours, cursor moves and links, raw or as JSON spells them.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let (escape, bell) = (r"(?:\x1b|\\u001[bB])", r"\x07|\\u0007");
    let kinds = format!(r"\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*?(?:{bell}|{escape}\\)|[()][0-9A-B]|[=>78M]");
    Regex::new(&format!("{escape}(?:{kinds})")).expect("the pattern is valid")
});

/// Without escape codes, and with credentials masked.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains('\x1b') && !text.contains(r"\u001") {
        return secrets::mask(text);
    }
    secrets::mask(&ESCAPE.replace_all(text, "")).into_owned().into()
}

/// The day on which a message was written, if that is known.
pub(crate) fn date_of<'a>(entry: &'a Entry, meaning: &Meaning<'a>) -> Option<&'a str> {
    meaning.date.or_else(|| entry.written_on())
}
