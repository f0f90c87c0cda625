//! Encoding events for the counting units that sysfs describes.

use std::path::{Path, PathBuf};

use super::perf::Encoding;
use crate::host::sysfs;

const UNITS: &str = "sys/bus/event_source/devices";

/// One count that goes into a total.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub encoding: Encoding,
    pub scale: f64,
}

/// All the counts behind one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub parts: Vec<Part>,
    pub unit: Option<String>,
}

/// The counting units of the machine whose files are under `root`.
pub fn names(root: &Path) -> Vec<String> {
    sysfs::entries(root.join(UNITS))
}

/// Like perf, takes `imc` and `uncore_imc` to mean `uncore_imc_0`, `uncore_imc_1` and so on.
fn is_called(unit: &str, wanted: &str) -> bool {
    let unit = unit.to_lowercase();
    let numbered = unit.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
    let family = numbered.map_or(&*unit, |(family, _)| family);
    [&*unit, family].iter().any(|&name| name == wanted || name == format!("uncore_{wanted}"))
}

fn entry_in_any_case(folder: PathBuf, name: &str) -> Option<String> {
    sysfs::entries(folder).into_iter().find(|entry| entry.eq_ignore_ascii_case(name))
}

/// `terms`, such as `event=0x04,umask=3` or an event's name, on every unit called `wanted`.
pub fn encode(root: &Path, wanted: &str, terms: &str) -> Result<Event, String> {
    let event = encode_on(root, terms, |unit| is_called(unit, wanted))?;
    event.ok_or_else(|| format!("this host has no {wanted} unit in /{UNITS}"))
}

/// The event called `name`, on every unit that lists it.
pub fn encode_named(root: &Path, name: &str) -> Result<Event, String> {
    let events = |unit: &str| root.join(UNITS).join(unit).join("events");
    let event = encode_on(root, name, |unit| entry_in_any_case(events(unit), name).is_some())?;
    event.ok_or_else(|| {
        "no such event on this host; give a CPU's own events as cpu/event=..,umask=../".into()
    })
}

fn encode_on(
    root: &Path,
    terms: &str,
    chosen: impl Fn(&str) -> bool,
) -> Result<Option<Event>, String> {
    let mut all: Option<Event> = None;
    for name in names(root).iter().filter(|name| chosen(name)) {
        let unit = Unit(root.join(UNITS).join(name));
        let event = unit.encode(terms).map_err(|reason| format!("{name} {reason}"))?;
        let all = all.get_or_insert_with(|| Event { parts: Vec::new(), unit: event.unit.clone() });
        all.parts.extend(event.parts);
    }
    Ok(all)
}

/// A unit's folder.
struct Unit(PathBuf);

impl Unit {
    fn encode(&self, terms: &str) -> Result<Event, String> {
        let unit_type = sysfs::value(self.0.join("type")).ok_or("has no type")?;
        let (mut config, mut scale, mut unit) = ([0; 4], 1.0, None);
        for term in terms.split(',') {
            let Some(name) = entry_in_any_case(self.0.join("events"), term) else {
                self.apply(term, &mut config)?;
                continue;
            };
            let file = |suffix: &str| self.0.join("events").join(format!("{name}{suffix}"));
            if file(".snapshot").exists() {
                return Err(format!("reports {name} as a level, which cannot be added up"));
            }
            // `name=?` is a term that the user has to give.
            for term in sysfs::text(file("")).unwrap_or_default().split(',') {
                match term.strip_suffix('?') {
                    Some(needed) if terms.split(',').any(|given| given.starts_with(needed)) => {}
                    _ => self.apply(term, &mut config)?,
                }
            }
            scale = sysfs::value(file(".scale")).unwrap_or(1.0);
            unit = sysfs::text(file(".unit"));
        }
        let part = |cpu| Part { encoding: Encoding { unit_type, config, cpu }, scale };
        Ok(Event { parts: self.cpus()?.into_iter().map(part).collect(), unit })
    }

    /// A host-wide unit names one CPU for each of its copies, usually one a socket.
    fn cpus(&self) -> Result<Vec<Option<usize>>, String> {
        let Some(mask) = sysfs::text(self.0.join("cpumask")) else { return Ok(vec![None]) };
        Ok(sysfs::list(&mask).ok_or("has no CPU online")?.into_iter().map(Some).collect())
    }

    /// Spreads a term's value over the bits that its format, such as `config:8-15,32-57`, names.
    fn apply(&self, term: &str, config: &mut [u64; 4]) -> Result<(), String> {
        let (name, value) = split_term(term).ok_or_else(|| format!("needs a number in {term}"))?;
        let format = sysfs::text(self.0.join("format").join(name));
        let format = format.unwrap_or_else(|| format!("{name}:0-63"));
        let layout = format.split_once(':').and_then(|(word, bits)| {
            let words = ["config", "config1", "config2", "config3"];
            Some((words.iter().position(|&known| known == word)?, sysfs::list(bits)?))
        });
        let (word, bits) = layout.ok_or_else(|| format!("has no event or term called {name}"))?;
        let mut rest = value;
        for bit in bits.into_iter().filter(|&bit| bit < 64) {
            config[word] = config[word] & !(1 << bit) | (rest & 1) << bit;
            rest >>= 1;
        }
        match rest {
            0 => Ok(()),
            _ => Err(format!("has too few bits for {term}")),
        }
    }
}

/// The name and value of `name=0x1f` or `name=31`; a bare name has the value 1.
pub fn split_term(term: &str) -> Option<(&str, u64)> {
    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
    let (digits, radix) = value.strip_prefix("0x").map_or((value, 10), |digits| (digits, 16));
    (!name.is_empty()).then_some((name, u64::from_str_radix(digits, radix).ok()?))
}
