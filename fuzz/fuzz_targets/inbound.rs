//! A request that the proxy can read, it can write again with any part of its history replaced.

#![no_main]

use std::sync::Arc;

use tersely_formats::wire::{Api, Inbound, Piece};
use tersely_transcript::Message;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for api in Api::ALL {
        let Ok(inbound) = Inbound::parse(api, body) else { continue };
        let _ = (inbound.max_output(), inbound.has_tools(), inbound.fixed_tokens(), inbound.uses_server_history());

        let mut pieces = vec![Piece::New(Arc::new(Message::user("summary")))];
        for group in 0..inbound.groups() {
            assert!(!inbound.raw(group).is_empty());
            let Ok(messages) = inbound.decode(group) else { continue };
            assert!(!messages.is_empty(), "a group has no message");
            for message in &messages {
                let stored = serde_json::to_string(message).unwrap();
                serde_json::from_str::<Message>(&stored).expect("a stored message can be loaded");
            }
            pieces.push(match (body.len() + group) % 3 {
                0 => Piece::Kept(group),
                1 => Piece::WithoutThinking(group),
                _ => Piece::Edited(group, messages.into_iter().map(Arc::new).collect()),
            });
        }
        for without_thinking in [false, true] {
            let rebuilt = inbound.rebuild(&pieces, without_thinking);
            assert_eq!(Inbound::parse(api, &rebuilt).expect("a rebuilt request can be read").model(), inbound.model());
        }
    }
});
