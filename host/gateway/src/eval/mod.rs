//! Replays a transcript through the real engine, and measures what its contexts lost and cost.
//!
//! Each recorded reply is one request. A compaction that starts at the threshold is taken to be
//! ready by the next request, so that a replay does not depend on the speed of the machine.

mod score;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tersely_compaction::{CompactionSettings, Limits, STAGES};
use tersely_transcript::{Entry, Reason, Role};

use score::Scorer;
pub use score::{Example, Loss, Score};

use crate::branch::Branch;
use crate::compact::Start;
use crate::{Gateway, GatewayError, Result, SessionKey};

/// What a replay compares.
#[derive(Debug, Clone)]
pub struct Trial {
    /// A plugin's id, a `.wasm` file or `summarizeInStages`.
    pub provider: String,
    pub with_record: bool,
    pub window: u32,
}

impl Gateway {
    /// For a scratch gateway. `on_request` is called after each request, for a progress bar.
    pub async fn evaluate(self: &Arc<Self>, entries: &[Entry], trial: &Trial, on_request: impl Fn()) -> Result<Score> {
        let key = SessionKey::parse(&format!("eval:{}", Entry::random_id()))?;
        let mut setting = self.setting(&key, self.model_of(&key, &Default::default(), None)?, 0, None).await?;
        self.check_named(&trial.provider, !setting.summarisers.is_empty()).await?;
        let id = self.named_provider(&trial.provider).await?.map_or(STAGES.into(), |plugin| plugin.id().to_owned());
        let settings = CompactionSettings::clone(&setting.compaction);
        let (provider, without_record) = (Some(trial.provider.clone()), !trial.with_record);
        setting.compaction = Arc::new(CompactionSettings { enabled: true, provider, without_record, ..settings });
        let limits = Limits::of_window(trial.window, None, &setting.compaction);
        (setting.window, setting.limits) = (Some(trial.window), Some(limits));

        let branch = Branch::at_leaf(self.session_slot(&key)?);
        drop(branch.session.lock_or_create().await?);
        let (mut scorer, mut unsent) = (Scorer::new(trial.window), 0);
        for at in requests(entries) {
            scorer.learn(&branch.commit(entries[unsent..at].to_vec(), |_| ()).await?);
            unsent = at;
            match self.prepare(&branch, &setting).await {
                Err(GatewayError::Overflow { .. }) => scorer.score.failed_requests += 1,
                prepared => {
                    let prepared = prepared?;
                    scorer.request(&prepared.view, &entries[at]);
                    prepared.waited_for.iter().for_each(|done| scorer.compaction(done, &id));
                    if prepared.tokens() > limits.threshold
                        && let Start::Started(job) = self.job(&branch, &setting, Reason::Threshold, false).await?
                    {
                        scorer.compaction(&job.await?, &id);
                    }
                }
            }
            on_request();
        }
        Ok(scorer.finish(setting.spent.input.load(Relaxed), setting.spent.output.load(Relaxed)))
    }
}

/// The positions of the replies that a request was made for.
pub fn requests(entries: &[Entry]) -> Vec<usize> {
    let roles: Vec<_> =
        entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.outgoing()?.role))).collect();
    roles
        .windows(2)
        .filter(|pair| pair[0].1 != Role::Assistant && pair[1].1 == Role::Assistant)
        .map(|pair| pair[1].0)
        .collect()
}
