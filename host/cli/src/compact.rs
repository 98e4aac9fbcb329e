//! `tersely compact`: runs a file through the same engine as the daemon's, with a store in memory.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use tersely_engine::compact::{CompactOptions, CompactionResult, check_provider};
use tersely_engine::context::ContextOptions;
use tersely_engine::key::DEFAULT_AGENT;
use tersely_engine::{EngineError, SessionKey};
use tersely_formats::files::{self, MAX_FILE_BYTES, Reading};
use tersely_formats::wire::Api;
use tersely_gateway::config::Config;
use tersely_gateway::{Gateway, Home, Role};
use tersely_transcript::{AttemptOutcome, Entry};
use tersely_transfer::write_transcript;

use crate::output::{count, hinted, print, print_json, spinner, warn};

#[derive(clap::Args, Default)]
pub struct Args {
    /// A pi, OpenClaw, Claude Code or Codex transcript, or a list of messages; - is standard input
    pub file: PathBuf,
    /// Fit the whole context in this many tokens, keeping the newest messages. Without it, the
    /// context restarts from the summary alone
    #[arg(long, value_name = "TOKENS")]
    pub budget: Option<u32>,
    /// Who writes the summary: a plugin's id, a .wasm file, or summarizeInStages
    #[arg(long, value_name = "ID|FILE.wasm")]
    pub provider: Option<String>,
    /// The summary model, in place of the configured one
    #[arg(long, value_name = "PROVIDER/ID")]
    pub model: Option<String>,
    /// What the summary should dwell on
    #[arg(long, visible_alias = "focus", value_name = "TEXT")]
    pub instructions: Option<String>,
    /// Print the compacted context in this format
    #[arg(long, value_name = "FORMAT", ignore_case = true, conflicts_with = "json")]
    pub to: Option<Format>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// An array of Chat Completions messages
    Openai,
    /// An object with `system` and `messages`
    Anthropic,
    /// A pi transcript: the originals, then the compaction
    Jsonl,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let reading = read(&args.file)?;
    let originals = files::originals(&reading.transcript);
    let about = format!(
        "{} messages, {} format",
        count(originals.iter().filter_map(Entry::message).count() as u64),
        reading.format
    );
    let gateway = open(home, args.provider.as_deref(), args.model.as_deref(), args.instructions.as_deref()).await?;
    let key = SessionKey::parse("file")?;

    let working = spinner("Compacting");
    gateway.engine.intake.append_entries(&key, originals).await?;
    let result = compact(&gateway, &key, args.budget).await;
    drop(working);
    let result = result?;

    if args.json {
        print_json(&result)?;
    }
    report_attempts(&result)?;
    match args.to {
        None if args.json => Ok(()),
        None => print(format!(
            "{}{} ({about})",
            result.summary.as_ref().map(|text| format!("{text}\n\n")).unwrap_or_default(),
            figures(&result)
        )),
        Some(format) => {
            eprintln!("{} ({about})", figures(&result));
            write(&gateway, &key, format, &reading).await
        }
    }
}

/// Reads a transcript file, and warns of each line that was damaged.
pub fn read(path: &Path) -> Result<Reading> {
    let size = path.metadata().map_or(0, |file| file.len());
    files::check_size(size).map_err(|error| hinted(format!("{}: {error}", path.display()), error.hint()))?;
    let mut bytes = Vec::new();
    let mut read_all = |source: &mut dyn Read| source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
    let (name, read) = match path.to_str() {
        Some("-") => ("standard input".into(), read_all(&mut io::stdin())),
        _ => (path.display().to_string(), File::open(path).and_then(|mut file| read_all(&mut file))),
    };
    read.map_err(EngineError::file("read", path))?;
    let reading = files::read(&bytes).map_err(|error| hinted(format!("{name}: {error}"), error.hint()))?;
    reading.warnings.iter().for_each(|warning| warn(format!("{name}: {warning}")));
    Ok(reading)
}

/// A gateway that stores nothing, with these in place of the configured settings.
pub async fn open(
    home: Home,
    provider: Option<&str>,
    model: Option<&str>,
    instructions: Option<&str>,
) -> Result<Gateway> {
    let mut config = Config::load(&home)?;
    let settings = config.scratch_compaction();
    settings.enabled = true;
    settings.provider = provider.map(absolute_provider).transpose()?.or(settings.provider.take());
    settings.model = model.map(str::to_owned).or(settings.model.take());
    if let Some(more) = instructions {
        settings.instructions =
            Some(format!("{}\n{more}", settings.instructions.take().unwrap_or_default()).trim().into());
    }
    let gateway = Gateway::open(home, config, Role::Scratch).await?;
    let settings = gateway.config.engine_settings();
    let agent = settings.agent(DEFAULT_AGENT);
    if let Some(name) = &agent.compaction.provider {
        let has_model = agent.model.is_some() || agent.compaction.model.is_some();
        check_provider(gateway.config.plugins(), &settings.provider_name(name), has_model).await?;
    }
    Ok(gateway)
}

/// The configuration takes a `.wasm` path from the state folder, and a command line from here.
pub fn absolute_provider(name: &str) -> Result<String> {
    let is_file = name.contains(std::path::is_separator) || name.contains('.');
    Ok(if is_file { std::path::absolute(name)?.display().to_string() } else { name.into() })
}

pub async fn compact(gateway: &Gateway, key: &SessionKey, budget: Option<u32>) -> Result<CompactionResult> {
    if budget.is_none() {
        return Ok(gateway.engine.manual_compactor.compact(key, CompactOptions::default()).await?);
    }
    let before =
        gateway.engine.pipeline.context(key, ContextOptions { peek: true, ..ContextOptions::default() }).await?.tokens;
    let context = gateway.engine.pipeline.context(key, ContextOptions { budget, ..ContextOptions::default() }).await?;
    let mut result = context.compaction.unwrap_or_else(|| CompactionResult::not_needed(before));
    (result.tokens_before, result.tokens_after) = (before, context.tokens);
    if !result.compacted && context.tokens < before {
        result.reason = Some("trimming the largest messages was enough".into());
    }
    Ok(result)
}

/// Warns of each provider that failed, and fails if none was left.
pub fn report_attempts(result: &CompactionResult) -> Result<()> {
    for attempt in result.attempts.iter().filter(|attempt| attempt.outcome != AttemptOutcome::Ok) {
        let hint = attempt.hint.as_ref().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        let outcome = format!("{:?}", attempt.outcome).to_lowercase();
        warn(format!("{} {outcome}: {}{hint}", attempt.provider, attempt.error.as_deref().unwrap_or_default()));
    }
    match &result.reason {
        Some(reason) if result.failed() => {
            Err(hinted(reason, "mend the cause above, or use `--provider digest`, which needs no model"))
        }
        _ => Ok(()),
    }
}

pub fn figures(result: &CompactionResult) -> String {
    let sizes = format!("{} → {} tokens", count(result.tokens_before), count(result.tokens_after));
    match &result.provider {
        Some(provider) => {
            format!("{sizes}, summary by {provider}{}", if result.stand_in { " as a stand-in" } else { "" })
        }
        None => format!("{sizes}, not compacted: {}", result.reason.as_deref().unwrap_or_default()),
    }
}

async fn write(gateway: &Gateway, key: &SessionKey, format: Format, source: &Reading) -> Result<()> {
    let context =
        async || gateway.engine.pipeline.context(key, ContextOptions { peek: true, ..ContextOptions::default() }).await;
    match format {
        Format::Openai => print_json(&Api::OpenAiCompletions.encode_context(&context().await?.messages()).messages),
        Format::Anthropic => print_json(&Api::AnthropicMessages.encode_context(&context().await?.messages())),
        Format::Jsonl => {
            let (header, out) = (source.transcript.header.clone(), io::BufWriter::new(io::stdout()));
            let (store, transcript) = gateway.engine.history.transcript(key, None).await?;
            Ok(write_transcript(&*store, &transcript, &header, out).await?)
        }
    }
}
