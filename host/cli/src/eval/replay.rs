//! Replays a transcript through the real engine, and measures what its contexts lost and cost.
//!
//! Each recorded reply is one request. A compaction that starts at the threshold is taken to be
//! ready by the next request, so that a replay does not depend on the speed of the machine.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tersely_compaction::{CompactionSettings, STAGES};
use tersely_engine::compact::{JobStart, check_provider, find_provider};
use tersely_engine::request::{RequestSpec, ResolvedRequest, SizeBound};
use tersely_engine::session::{Branch, Change};
use tersely_engine::{EngineError, Result, SessionKey};
use tersely_gateway::Gateway;
use tersely_models::Target;
use tersely_store::Row;
use tersely_transcript::{Entry, Reason, Role};

use super::score::{Score, Scorer};

/// What a replay compares.
#[derive(Debug, Clone)]
pub struct Trial {
    /// A plugin's id, a `.wasm` file or `summarizeInStages`.
    pub provider: String,
    pub with_record: bool,
    pub window: u32,
}

/// For a scratch gateway. `on_request` is called after each request, for a progress bar.
pub async fn replay(gateway: &Gateway, entries: &[Entry], trial: &Trial, on_request: impl Fn()) -> Result<Score> {
    let (engine, key) = (&gateway.engine, SessionKey::parse(&format!("eval:{}", Entry::random_id()))?);
    let settings = gateway.config.engine_settings();
    let model = settings.model_for(&key, &Row::default(), None)?;
    let configured = settings.agent(key.agent()).compaction_for(model.as_ref().map(Target::name));
    let compaction = Some(Arc::new(CompactionSettings {
        enabled: true,
        provider: Some(trial.provider.clone()),
        without_record: !trial.with_record,
        ..CompactionSettings::clone(&configured)
    }));
    let spec = RequestSpec { model, compaction, bound: SizeBound::Window(trial.window), ..RequestSpec::default() };
    let request = ResolvedRequest::new(settings, &key, spec).await?;
    check_provider(gateway.config.plugins(), &trial.provider, !request.summary_models.is_empty()).await?;
    let plugin = find_provider(gateway.config.plugins(), &trial.provider).await?;
    let id = plugin.as_ref().map_or(STAGES, |plugin| plugin.id());

    let locked = engine.sessions.slot(&key).await?.lock_or_new().await?;
    let branch = Branch::current(&locked);
    locked.finish(Change::edits(Vec::new())).await?;
    let (mut scorer, mut unsent) = (Scorer::new(trial.window), 0);
    for at in requests(entries) {
        scorer.learn(&branch.add(entries[unsent..at].to_vec(), Vec::new()).await?);
        unsent = at;
        match engine.pipeline.prepare(&branch, &request).await {
            Err(EngineError::Overflow { .. }) => scorer.score.failed_requests += 1,
            prepared => {
                let prepared = prepared?;
                scorer.request(&prepared.view, &entries[at]);
                prepared.waited_for.iter().for_each(|done| scorer.compaction(done, id));
                if prepared.tokens() > prepared.budget.limits.threshold
                    && let JobStart::Started(job) =
                        engine.auto_compactor.job(&branch, &request, Reason::Threshold, false).await?
                {
                    scorer.compaction(&job.await?, id);
                }
            }
        }
        on_request();
    }
    Ok(scorer.finish(request.spent.input.load(Relaxed), request.spent.output.load(Relaxed)))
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
