//! Real transcripts, which are kept beside the checkout.

use std::path::Path;

use tersely_formats::files::{self, Format, Reading};
use tersely_formats::harness;
use tersely_transcript::{Calibration, Message, Pairs, Transcript, View};

use crate::{messages, read, warned_lines};

fn open(name: &str) -> Reading {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    read(std::fs::read(corpus.join(name)).unwrap())
}

/// Each file's format, calls, calls never answered, compactions, and messages that a person typed.
const FILES: [(&str, Format, [usize; 4]); 19] = [
    ("pi/v1-large-session.jsonl", Format::Pi, [391, 18, 0, 88]),
    ("pi/v1-before-compaction.jsonl", Format::Pi, [454, 6, 2, 55]),
    ("pi/v1-glued-last-line.jsonl", Format::Pi, [432, 3, 2, 77]),
    ("pi/v3-kimchi-headers.jsonl", Format::Pi, [60, 0, 0, 6]),
    ("pi/v3-trl-benchmark.jsonl", Format::Pi, [78, 0, 0, 5]),
    ("claude-code/codemie-compacted.jsonl", Format::ClaudeCode, [48, 0, 1, 15]),
    ("claude-code/codemie-file-tracking.jsonl", Format::ClaudeCode, [65, 0, 0, 13]),
    // Subagents made the rest of its 167 calls.
    ("claude-code/todo-app-inline-sidechains.jsonl", Format::ClaudeCode, [11, 0, 0, 2]),
    ("claude-code/spotter-late-compaction.jsonl", Format::ClaudeCode, [197, 0, 1, 2]),
    ("claude-code/spotter-dangling-boundary.jsonl", Format::ClaudeCode, [150, 0, 1, 2]),
    ("claude-code/spotter-interrupted.jsonl", Format::ClaudeCode, [186, 0, 1, 4]),
    ("claude-code/spotter-subagent.jsonl", Format::ClaudeCode, [33, 0, 0, 0]),
    // Its three web searches are the provider's own items.
    ("codex/codemie-env-var.jsonl", Format::Codex, [102, 0, 0, 2]),
    ("codex/chatbot-ui-lmstudio.jsonl", Format::Codex, [39, 0, 0, 1]),
    ("swe-agent/pandas-53652.traj", Format::OpenAi, [37, 0, 0, 1]),
    ("swe-agent/pydantic-8316.traj", Format::OpenAi, [22, 0, 0, 1]),
    ("tau-bench/airline-task2-trial1.json", Format::OpenAi, [27, 0, 0, 4]),
    ("tau-bench/airline-task33-trial0.json", Format::OpenAi, [23, 0, 0, 8]),
    ("tau-bench/airline-task3-trial1.json", Format::OpenAi, [14, 0, 0, 10]),
];

#[test]
#[ignore = "needs ../shared; tests/run includes it where that exists"]
fn every_call_result_compaction_and_prompt_is_found() {
    for (name, format, expected) in FILES {
        let reading = open(name);
        let entries = files::originals(&reading.transcript);
        let on_branch: Vec<&Message> = entries.iter().filter_map(|entry| Some(&**entry.message()?)).collect();
        assert_eq!((reading.format, on_branch.len()), (format, messages(&reading).len()), "{name}");
        assert_eq!(warned_lines(&reading), if name.contains("glued") { vec![1013] } else { vec![] }, "{name}");

        let pairs = Pairs::of(on_branch.iter().copied().map(Some));
        let results: Vec<_> = on_branch.iter().filter(|message| message.tool_call_id.is_some()).collect();
        assert_eq!(pairs.results.iter().flatten().flatten().count(), results.len(), "{name}");
        assert!(results.iter().all(|result| result.tool_name.is_some()), "{name}");
        let calls = || pairs.results.iter().flatten();
        let found = [
            calls().count(),
            calls().filter(|result| result.is_none()).count(),
            reading.transcript.entries().iter().filter(|entry| entry.compaction().is_some()).count(),
            on_branch.iter().filter(|message| !harness::meaning(message).typed().is_empty()).count(),
        ];
        assert_eq!(found, expected, "{name}");
    }
}

/// Replays a conversation, and gives the predicted and the reported size of each call.
fn predictions(source: &Transcript) -> Vec<(u32, u32)> {
    let (mut replay, mut calibration) = (Transcript::default(), Calibration::default());
    let mut predictions = Vec::new();
    for entry in source.entries() {
        let reported = entry.message().and_then(|reply| reply.usage.as_ref()).map_or(0, |usage| usage.prompt());
        if reported > 0 {
            let estimated = View::of(&replay.live()).tokens();
            predictions.push((calibration.count(estimated), reported));
            calibration.observe(estimated, reported);
        }
        replay.push((**entry).clone());
    }
    predictions
}

#[test]
#[ignore = "needs ../shared; tests/run includes it where that exists"]
fn f06_calibrated_counts_are_within_5_percent_of_the_providers() {
    let (mut close, mut all) = (0, 0);
    for (name, ..) in FILES.iter().filter(|(_, format, _)| *format == Format::Pi) {
        let reading = open(name);
        let calls = predictions(&reading.transcript);
        let within = calls.iter().filter(|&&(count, reported)| count.abs_diff(reported) * 20 <= reported).count();
        println!("{name}: {within} of {}", calls.len());
        (close, all) = (close + within, all + calls.len());
    }
    assert!(close * 100 >= all * 98, "{close} of {all}");
}
