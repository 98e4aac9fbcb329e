//! OpenAI Responses.
//!
//! One reply is a run of items (reasoning, messages, calls), and decodes to one assistant message.

mod decode;
mod encode;
mod stream;

pub(super) use decode::{item, reply, role_of};
pub(super) use encode::{encode, request};
pub(super) use stream::Stream;

use super::Api;

const API: Api = Api::OpenAiResponses;
/// On the first block of an assistant's message item: the item's other fields.
const ITEM_NOTE: &str = "$tersely:item";
/// On a text block or a tool result: it stood bare, not in a list.
const BARE_NOTE: &str = "$tersely:bare";
/// On an opaque block: it is a part of a message, not an item.
const PART_NOTE: &str = "$tersely:part";
/// On a reply: it had a reasoning item, without which the API refuses the ids of its other items.
const REASONED_NOTE: &str = "$tersely:reasoned";
/// On a call of a built-in tool that the client runs, and on its result: the field that held the payload.
const PAYLOAD_NOTE: &str = "$tersely:payload";
