//! However a reply is split, the same text is delivered. `|` splits it, and `~` stands for the token.

#![no_main]

// The engine's crate would bring all of wasmtime with it.
#[path = "../../host/engine/src/silent.rs"]
mod silent;

libfuzzer_sys::fuzz_target!(|pieces: &str| {
    let pieces = pieces.replace('~', "NO_REPLY");
    let whole = pieces.replace('|', "");
    let expected = silent::deliverable(&whole).unwrap_or_default();
    assert!(whole.starts_with(&expected), "only the end of a reply is ever stripped");
    assert_eq!(streamed(pieces.split('|')), expected);
    assert_eq!(streamed(whole.split_inclusive(|_| true)), expected);
});

fn streamed<'a>(pieces: impl Iterator<Item = &'a str>) -> String {
    let mut filter = silent::Filter::default();
    let text: String = pieces.map(|piece| filter.push(piece)).collect();
    let text = text + &filter.finish();
    if text.trim().is_empty() { String::new() } else { text }
}
