use proptest::prelude::*;
use serde_json::json;
use tersely_transcript::{Block, Calibration, Extra, Message, ToolCall, Trim, tokens};

use crate::seeded;

const MIXED: &str = "(word |X9|\n|\"|é|ж|ก|漢|🦀|\u{0}|\u{2028}){0,200}";

fn image(bytes: usize) -> Block {
    Block::Image { data: "A".repeat(bytes), mime_type: "image/png".into(), extra: Extra::new() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn f27_no_script_is_estimated_below_its_bytes(text in prop_oneof![MIXED, ".{0,80}", "[一-龥]{200}", "[a-z ]{400}"]) {
        let estimate = tokens::of_message(&Message::user(&text));
        prop_assert!(f64::from(estimate) >= text.len() as f64 / 3.5 + 4.0);
    }

    #[test]
    fn f27_cuts_fall_between_characters_and_within_the_limit(text in MIXED, limit in 0..150_u32) {
        let (head, tail) = (tokens::head(&text, limit), tokens::tail(&text, limit));
        prop_assert!(text.starts_with(head) && tokens::of_text(head) <= limit);
        prop_assert!(text.ends_with(tail) && tokens::of_text(tail) <= limit);
        let clipped = tokens::clip(&text, limit, "[…]");
        prop_assert!(tokens::of_text(&clipped) <= limit);
        prop_assert_eq!(clipped == text, tokens::of_text(&text) <= limit);
    }

    #[test]
    fn f09_a_clipped_message_fits_and_keeps_its_call(text in MIXED, limit in 150..400_u32) {
        let call = ToolCall::new("c", "write", json!({ "path": "a.rs", "content": text.repeat(5) }));
        let mut message = Message::assistant(vec![Block::text(text.repeat(3)), image(9), Block::ToolCall(call)]);
        Trim::Clip(limit).apply(&mut message, "e7");
        prop_assert!(tokens::of_message(&message) <= limit);
        prop_assert_eq!(&message.calls().next().unwrap().arguments["path"], "a.rs");
    }

    #[test]
    fn a_fair_cap_is_the_largest_that_fits(sizes in prop::collection::vec(0..100_u32, 0..8), total in 0..400_u32) {
        let sum = |cap: u32| sizes.iter().map(|&size| size.min(cap)).sum::<u32>();
        let cap = tokens::fair_cap(sizes.clone(), total);
        prop_assert!(sum(cap) <= total && (cap == u32::MAX || sum(cap + 1) > total));
    }

    #[test]
    fn the_estimate_within_a_count_stays_within_it(
        calls in prop::collection::vec((1..90_000_u32, 0..200_000_u32), 0..5),
        limit in 0..200_000_u32,
    ) {
        let mut calibration = Calibration::default();
        calls.into_iter().for_each(|(estimated, reported)| calibration.observe(estimated, reported));
        prop_assert!(calibration.count(calibration.estimate_within(limit)) <= limit);
    }
}

#[test]
fn f27_chinese_costs_about_a_token_a_character() {
    // Tokenizers in use spend 0.6 to 1.4 tokens on one.
    let estimate = tokens::of_text(&"今天天气很好我们散步".repeat(1000));
    assert!((7_000..=12_000).contains(&estimate), "{estimate}");
}

#[test]
fn f16_an_image_is_not_counted_as_text_and_can_be_dropped() {
    let mut message = Message::assistant(vec![Block::text("see"), image(1_000_000)]);
    assert_eq!(tokens::of_block(&message.content[1]), tokens::of_block(&image(10)));
    Trim::DropMedia.apply(&mut message, "e1");
    assert!(message.text().starts_with("see\n[") && !message.content.iter().any(Block::is_media));
}

#[test]
fn a_clip_keeps_both_ends_and_cites_the_entry() {
    let mut message = Message::user(format!("START {} END", "filler ".repeat(1000)));
    Trim::Clip(100).apply(&mut message, "e7");
    let text = message.text();
    assert!(text.starts_with("START") && text.contains("e7") && text.ends_with("END"), "{text}");
}

#[test]
fn f06_usage_is_neither_summed_nor_stale_nor_required() {
    let mut calibration = Calibration::default();
    calibration.observe(20_000, 0);
    assert_eq!(calibration.count(20_000), 20_000, "no usage");
    (0..5).for_each(|call| calibration.observe(20_000 + call, 30_000 + call));
    assert_eq!(calibration.count(20_004), 30_004, "five calls in a turn");
    assert!((2_000..=3_100).contains(&calibration.count(2_000)), "after a compaction");
    calibration.observe(21_000, 4_096);
    assert_eq!(calibration.count(20_004), 30_004, "a server that truncates in silence");
}
