//! Anthropic Messages.

mod decode;
mod encode;
mod stream;

pub(super) use decode::{block, messages, reply};
pub use encode::claude_version;
pub(super) use encode::{encode, request};
pub(super) use stream::Stream;

use super::Api;

const API: Api = Api::AnthropicMessages;
/// Marks a thinking block whose signature is the `data` of a redacted one. The name is pi's.
const REDACTED: &str = "redacted";
/// On a tool result: the unknown fields of the message that held it.
const MESSAGE_NOTE: &str = "$tersely:message";
/// On a streamed call: its input as the model spelt it.
const INPUT_NOTE: &str = "$tersely:input";
