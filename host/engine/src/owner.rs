//! Who owns a session's history, and each thing that follows from that.

use crate::error::{EngineError, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HistoryOwner {
    /// The store has the history, and requests are built from its leaf.
    Engine,
    /// A client sends its whole history with each request, and the store has a copy of each version.
    Client,
}

impl HistoryOwner {
    /// Fails where no one else may add to the history, rewind it or start it afresh.
    pub fn check_writable(self) -> Result<()> {
        match self {
            Self::Engine => Ok(()),
            Self::Client => {
                Err(EngineError::conflict("this session's history belongs to a client of the proxy", "use another key"))
            }
        }
    }

    /// Whether several branches can be in use at once. Nothing made for one may then reach another, and the
    /// leaf only says which of them an operator means.
    pub fn has_parallel_branches(self) -> bool {
        self == Self::Client
    }

    /// Whether the model, the output limit, the system prompt and the tools are a client's, and come anew with
    /// each request. Tersely cannot change them, and knows them only from the last one.
    pub fn dictates_requests(self) -> bool {
        self == Self::Client
    }

    /// A client chose what to send, so its images go only if the provider finds the request too large.
    pub fn lets_images_go(self) -> bool {
        self == Self::Engine
    }

    /// A client chose its provider, and its text goes to no other unasked.
    pub fn allows_fallback_models(self) -> bool {
        self == Self::Engine
    }

    /// A client would bring lost entries again, so its requests do not wait for the disk.
    pub fn waits_for_writes(self) -> bool {
        self == Self::Engine
    }
}
