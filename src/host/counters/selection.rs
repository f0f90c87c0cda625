//! The events that the user asked for.

use std::path::Path;

use super::perf::Mode;
use super::units::{self, Event, Part};
use super::{Counters, Scope, Tally, generic, presets};
use crate::{Result, refused};

/// The events to count. Whether a host has them shows only when they are opened there.
#[derive(Clone, Debug, Default)]
pub struct Selection(pub(super) Vec<Request>);

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub name: String,
    source: Source,
    mode: Mode,
}

#[derive(Clone, Debug)]
enum Source {
    Named(String),
    Unit { unit: String, terms: String },
    Preset { preset: &'static str, reading: usize },
}

impl Selection {
    /// Reads names, presets and `unit/term=value,.../`, whether or not they were split at commas.
    pub fn parse(names: &[String]) -> Result<Self> {
        let words = names.join(",").to_lowercase().replace(char::is_whitespace, "");
        let mut within_slashes = false;
        let separates = |character| {
            within_slashes ^= character == '/';
            character == ',' && !within_slashes
        };
        let mut requests: Vec<Request> = Vec::new();
        for word in words.split(separates).filter(|word| !word.is_empty()) {
            for request in Request::parse(word)? {
                // Readings are added up by name, so a repeat would count double.
                if requests.iter().all(|earlier| earlier.name != request.name) {
                    requests.push(request);
                }
            }
        }
        Ok(Self(requests))
    }

    /// Whether there is nothing to count.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Opens the events that belong to `scope`, stopped.
    pub fn open(&self, scope: Scope) -> Counters {
        self.open_under(Path::new("/"), scope)
    }

    pub(super) fn open_under(&self, root: &Path, scope: Scope) -> Counters {
        let open = |request: &Request| {
            let event = request.encode(root);
            let host_wide = match &event {
                Ok(event) => event.parts.iter().any(|part| part.encoding.cpu.is_some()),
                Err(_) => matches!(request.source, Source::Preset { .. }),
            };
            (host_wide == (scope == Scope::Host))
                .then(|| Tally::open(&request.name, event, request.mode))
        };
        Counters { tallies: self.0.iter().filter_map(open).collect(), started: false }
    }
}

impl Request {
    fn parse(word: &str) -> Result<Vec<Self>> {
        if let Some(&(preset, names)) = presets::PRESETS.iter().find(|(name, _)| *name == word) {
            let request = |(reading, name): (usize, &str)| Self {
                name: name.into(),
                source: Source::Preset { preset, reading },
                mode: Mode::All,
            };
            return Ok(names.into_iter().enumerate().map(request).collect());
        }
        let malformed = || {
            refused!(
                "--counters cannot read '{word}'; give an event such as cycles or cycles:u, \
                 one such as cpu/event=0x2e,umask=0x41/, or memory, ddio or pcie"
            )
        };
        let (source, modifier) = match word.split('/').collect::<Vec<_>>()[..] {
            [named] => {
                let (name, modifier) = named.split_once(':').unwrap_or((named, ""));
                (Source::Named(name.into()), modifier)
            }
            [unit, terms, modifier] if terms.split(',').all(|t| units::split_term(t).is_some()) => {
                (Source::Unit { unit: unit.into(), terms: terms.into() }, modifier)
            }
            _ => return Err(malformed()),
        };
        let mode = match modifier.trim_start_matches(':') {
            "" => Mode::All,
            "u" => Mode::User,
            "k" => Mode::Kernel,
            _ => return Err(malformed()),
        };
        Ok(vec![Self { name: word.into(), source, mode }])
    }

    pub fn encode(&self, root: &Path) -> Result<Event, String> {
        match &self.source {
            Source::Preset { preset, reading } => presets::encode(root, preset, *reading),
            Source::Unit { unit, terms } => units::encode(root, unit, terms),
            Source::Named(name) => {
                let Some(encoding) = generic::encode(name) else {
                    return units::encode_named(root, name);
                };
                let (scale, unit) = if generic::is_clock(&encoding) {
                    (1e-9, Some("s".into()))
                } else {
                    (1.0, None)
                };
                Ok(Event { parts: vec![Part { encoding, scale }], unit })
            }
        }
    }
}
