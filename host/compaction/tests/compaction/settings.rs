use serde_json::{from_value, json};
use tersely_compaction::{Amount, ByteSize};

#[test]
fn every_unit_of_size_is_binary() {
    for (written, bytes) in [
        (json!(1500), Some(1500)),
        (json!(false), Some(0)),
        (json!("512b"), Some(512)),
        (json!("20KB"), Some(20 << 10)),
        (json!("20mb"), Some(20 << 20)),
        (json!(" 1.5 M "), Some(3 << 19)),
        (json!("10GiB"), Some(10 << 30)),
        (json!("2tb"), Some(2 << 40)),
        (json!("mb"), None),
        (json!("20 miles"), None),
        (json!(-1), None),
        (json!(true), None),
    ] {
        assert_eq!(from_value(written.clone()).ok(), bytes.map(ByteSize), "{written}");
    }
}

#[test]
fn a_threshold_is_tokens_or_a_share() {
    for (written, amount) in [
        (json!(4000), Some(Amount::Tokens(4000))),
        (json!("4000"), Some(Amount::Tokens(4000))),
        (json!("80 %"), Some(Amount::Share(0.8))),
        (json!(80), None),
        (json!("120%"), None),
        (json!("inf"), None),
    ] {
        assert_eq!(from_value(written.clone()).ok(), amount, "{written}");
    }
}
