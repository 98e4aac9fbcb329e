//! Other lines of a conversation: branches, forks, checkpoints and successor transcripts.
//!
//! None of this removes an entry. What a session moves away from stays a branch or an earlier transcript.

mod branches;
mod checkpoints;
mod copy;
mod fork;

pub use branches::{BranchEnd, Branches, LeafMove, MovedLeaf};
pub use checkpoints::{Checkpoint, Checkpoints};
pub(crate) use copy::start_successor;
pub use fork::{ForkOptions, Forks};
