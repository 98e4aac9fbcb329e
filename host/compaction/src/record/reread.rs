//! Reads a record back from its text, for a caller such as OpenClaw that stores only the text.

use tersely_transcript::{Status, Todo};

use super::names::Mention;
use super::render::{CHANGED, HEADINGS, IN_PROGRESS, OPEN, READ, SAID, TODOS};
use super::{Access, Quote, Record};

/// The provider's account in a summary, without the record that may follow it.
pub(crate) fn account_in(summary: &str) -> &str {
    let start = HEADINGS.iter().filter_map(|heading| summary.rfind(&format!("\n## {heading}"))).min();
    summary[..start.unwrap_or(summary.len())].trim_end()
}

impl Record {
    pub(super) fn reread(&mut self, summary: &str) {
        let summary = &format!("\n{summary}");
        let lines = |heading: &str| {
            let section = summary.rsplit_once(&format!("\n## {heading}\n")).map_or("", |(_, section)| section);
            section.lines().take_while(|line| !line.is_empty())
        };
        for line in lines(SAID) {
            match (line.strip_prefix("- [").and_then(|rest| rest.split_once("] ")), self.said.last_mut()) {
                (Some((id, text)), _) => self.said.push(Quote::new(id, text.into())),
                (None, Some(quote)) if line.starts_with("  ") => quote.text.extend(["\n", &line[2..]]),
                _ => {}
            }
        }
        let open = summary.rsplit_once(&format!("\n## {OPEN} [")).and_then(|(_, rest)| {
            let (heading, text) = rest.split_once('\n')?;
            Some((heading.split_once(']')?.0, text))
        });
        let open = open.map(|(id, rest)| (id, rest.split_once("\n\n## ").map_or(rest, |(text, _)| text)));
        if let Some(open) = open.map(|(id, text)| Quote::new(id, text.trim().into())) {
            self.said.push(open.clone());
            (self.request, self.answered) = (Some(open), false);
        }
        for line in lines(TODOS).filter_map(|line| line.strip_prefix("- ")) {
            let (text, status) =
                line.strip_suffix(IN_PROGRESS).map_or((line, Status::Pending), |text| (text, Status::InProgress));
            self.work.todos.push(Todo { id: None, text: text.into(), status });
        }
        for (heading, access) in [(READ, Access::Read), (CHANGED, Access::Changed)] {
            self.files.extend(lines(heading).map(|path| (path.to_owned(), access)));
        }
        summary.lines().for_each(|line| self.names.add(line, "the last summary", Mention::Output));
    }
}
