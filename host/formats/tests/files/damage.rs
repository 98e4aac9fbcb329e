use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use tersely_formats::files::{self, PiReader, mend_json};
use tersely_transcript::View;

use crate::pi::{header, says};
use crate::{branch, claude_code, codex, jsonl, lists, read, seeded, warned_lines};

/// One small file of each format.
fn samples() -> [String; 5] {
    let pi = [header(), says("a", None, "héllo \"{\" 🦀"), says("b", Some("a"), "again")];
    let document = format!("{:#}", json!({ "messages": lists::chat() }));
    [jsonl(&pi), jsonl(&claude_code::parallel_calls()), jsonl(&codex::session()), jsonl(&lists::chat()), document]
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for clean in samples() {
        let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts =
            [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), format!("\n {}", clean.replace('\n', "\n \n"))];
        for saved in texts.map(String::into_bytes).into_iter().chain([utf16, clean.trim_end().into()]) {
            let reading = read(saved);
            assert_eq!(reading.transcript.entries(), read(&clean).transcript.entries());
            assert_eq!(reading.warnings, []);
        }
    }
}

#[test]
fn f20_a_torn_or_glued_line_costs_only_the_torn_record() {
    let [one, two] = ["one", r#"t"w}o\"#].map(|text| json!({ "role": "user", "content": text }).to_string());
    let torn = &one[..20];
    let both: &[&str] = &["person: one", r#"person: t"w}o\"#];
    for (text, expected, line) in [
        (format!("{one}{two}\n{torn}"), both, vec![1, 2]),
        (format!("{one}\n{torn}\n{two}"), both, vec![2]),
        (format!("{one}\n{torn}{two}"), both, vec![2]),
        (format!("{torn}\n{one}\n{two}"), both, vec![1]),
        (format!("{one}\n\0\0\0{two}\n\0\0"), both, vec![]),
        (format!("{one}\n{}", r#"{"role":"user","content":[{"type":"text","text":"x"}"#), &both[..1], vec![2]),
    ] {
        let reading = read(&text);
        assert_eq!(branch(&reading), expected, "{text}");
        assert_eq!(warned_lines(&reading), line, "{text}");
    }
}

#[test]
fn f20_a_lost_header_is_reported_and_the_entries_read() {
    let reading = read(format!("{{\"type\":\"sess\n{}", says("a", None, "one")));
    assert_eq!((branch(&reading), warned_lines(&reading)), (vec!["person: one".into()], vec![1, 2]));
}

#[test]
fn warnings_are_bounded() {
    let reading = read(jsonl(&lists::chat()) + &"junk\n".repeat(1000));
    assert_eq!(reading.warnings.len(), 21);
    assert_eq!(reading.warnings[20].to_string(), "and 980 more warnings");
}

#[test]
fn a_file_that_cannot_be_read_gets_its_cause() {
    let conversation = json!({ "messages": lists::chat() });
    for (text, cause) in [
        (String::new(), "is empty"),
        ("\u{feff} \r\n".into(), "is empty"),
        ("name,age\nx,3\n".into(), "not valid JSON"),
        ("[\n{\"role\":\"user\",\"content\":\"a\"},\n{\"role\" \"user\"}\n]".into(), "line 3"),
        (r#"{"name":"package","history":{"day":[]}}"#.into(), "not a transcript"),
        ("[]".into(), "the list is empty"),
        (r#"[{"role":"oracle"}]"#.into(), "role"),
        (jsonl(&[conversation.clone(), conversation]), "2 conversations"),
        (format!("[{{\"role\":\"user\",\"content\":{}{}}}]", "[".repeat(9999), "]".repeat(9999)), "recursion limit"),
    ] {
        let error = files::read(text.as_bytes()).unwrap_err();
        assert!(error.to_string().contains(cause), "{cause}: {error}");
    }
}

#[test]
fn f27_only_lone_surrogates_are_mended() {
    for (json, text) in [
        (r#""\ud83e""#, "\u{fffd}"),
        (r#""\uDD80 \ud83e\n""#, "\u{fffd} \u{fffd}\n"),
        (r#""\ud83e\ud83e\udd80""#, "\u{fffd}🦀"),
        (r#""\\ud83e \\\ud83e""#, "\\ud83e \\\u{fffd}"),
        (r#""\u0000\u2028""#, "\0\u{2028}"),
    ] {
        assert_eq!(serde_json::from_slice::<String>(&mend_json(json.as_bytes())).unwrap(), text);
        assert_eq!(branch(&read(format!(r#"{{"role":"user","content":{json}}}"#))), [format!("person: {text}")]);
    }
    assert!(matches!(mend_json(br#""\ud83e\udd80""#), std::borrow::Cow::Borrowed(_)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn no_damage_makes_a_reader_panic(
        sample in prop::sample::select(samples().to_vec()),
        edits in prop::collection::vec((any::<Index>(), 0..12_usize, r#"["{}\[\]\\\n,:0é]{0,2}|null|\\ud800"#), 1..4),
        swap in any::<Index>(),
        value in prop::sample::select(vec!["null", "7", "[]", "{}", "\"\"", "[7]", "-1e99"]),
    ) {
        // One string becomes a value of another type, which leaves the JSON sound.
        let strings: Vec<_> = regex::Regex::new(r#": ?("[^"\\]*")"#).unwrap().captures_iter(&sample).collect();
        let mut retyped = sample.clone();
        retyped.replace_range(swap.get(&strings).get(1).unwrap().range(), value);
        let mut broken = retyped.clone().into_bytes();
        for (at, length, new) in edits {
            let at = at.index(broken.len());
            broken.splice(at..(at + length).min(broken.len()), new.bytes());
        }
        for bytes in [retyped.as_bytes(), &broken] {
            PiReader::new(bytes).into_iter().flatten().for_each(drop);
            if let Ok(reading) = files::read(bytes) {
                View::of(&reading.transcript.live());
                files::originals(&reading.transcript);
                crate::written(&reading.transcript);
            }
        }
    }
}
