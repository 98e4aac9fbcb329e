//! OpenAI Chat Completions, which Ollama, llama.cpp, vLLM and OpenRouter speak too.

mod decode;
mod encode;
mod stream;

pub(super) use decode::{message, reply};
pub(super) use encode::{encode, request};
pub(super) use stream::Stream;

use super::Api;

const API: Api = Api::OpenAiCompletions;
/// Where servers other than OpenAI's put the model's thinking.
const THINKING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// OpenRouter's list of signed thinking blocks. As JSON text, it is the signature.
const SIGNED_THINKING: &str = "reasoning_details";
/// On a thinking block: the field that held it.
const FIELD_NOTE: &str = "$tersely:field";
