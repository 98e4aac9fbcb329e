//! Chooses how to shrink a context that does not fit: the least lossy way first.
//!
//! Pure. The caller takes each step, and asks for the next only if the context still does not fit.

use tersely_transcript::{Live, View};

use crate::trimming::{self, Trims};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// These make it fit.
    Trim(Trims),
    /// With `restart`, the newest messages are summarised too.
    Compact { restart: bool },
}

#[derive(Clone, Copy)]
enum Rung {
    TrimOversizedResults,
    Compact,
    TrimToFit,
    Restart,
}

/// The first compaction may be one that began earlier, or for a larger window, so there is a second.
const RUNGS: [Rung; 8] = [
    Rung::TrimOversizedResults,
    Rung::Compact,
    Rung::TrimOversizedResults,
    Rung::Compact,
    Rung::TrimOversizedResults,
    Rung::TrimToFit,
    Rung::Restart,
    Rung::TrimToFit,
];

#[derive(Debug, Default)]
pub struct Ladder {
    climbed: usize,
}

impl Ladder {
    /// The next step towards a view of at most `room` tokens, or none if nothing is left to try.
    /// A trim that would not be enough is passed over, so none is made in vain.
    pub fn next(&mut self, live: &Live, view: &View, room: u32) -> Option<Step> {
        RUNGS[self.climbed..].iter().find_map(|rung| {
            self.climbed += 1;
            match rung {
                Rung::TrimOversizedResults => trimming::oversized_results(live, view, room).map(Step::Trim),
                Rung::TrimToFit => trimming::to_fit(live, view, room).map(Step::Trim),
                Rung::Compact => Some(Step::Compact { restart: false }),
                Rung::Restart => Some(Step::Compact { restart: true }),
            }
        })
    }
}
